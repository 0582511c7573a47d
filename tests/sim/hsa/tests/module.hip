// Built into a code object of its own. client.hip includes it, to give it a twin.
#include <hip/hip_runtime.h>

extern "C" __global__ void Store(char tag, int* out, short value) { *out = tag + value; }
