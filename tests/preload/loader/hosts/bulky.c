// Takes long to unmap, so that a fork often comes before the loader has dropped it from its list.

#include <string.h>

char bulk[1 << 18];

__attribute__((constructor)) static void Touch(void) { memset(bulk, 1, sizeof bulk); }
