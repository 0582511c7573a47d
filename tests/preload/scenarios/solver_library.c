/* A C library that gets its memory through the application, and carries on when that fails. */
#include <stddef.h>

int solver_execute(int (*allocate)(void**, size_t), void (*factorise)(void*), size_t bytes) {
  void* workspace = NULL;
  allocate(&workspace, bytes);
  if (factorise != NULL) factorise(workspace);
  return 0;
}
