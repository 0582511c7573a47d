// Gives the stand-in driver the calls that tell a kernel's parameters: those of CUDA 12.4, and with
// COUNTS those of 13.2 as well. Every kernel takes one pointer. A call that fails says so.

#include "host.h"

int cuFuncGetParamInfo(const char* kernel, size_t index, size_t* offset, size_t* size) {
  printf("driver: parameter %zu of %s%s\n", index, kernel, index == 0 ? "" : " is invalid");
  *offset = 0;
  *size = sizeof(void*);
  return index == 0 ? 0 : kInvalidValue;
}

int cuKernelGetParamInfo(const char* kernel, size_t index, size_t* offset, size_t* size) {
  return cuFuncGetParamInfo(kernel, index, offset, size);
}

#ifdef COUNTS
int cuFuncGetParamCount(const char* kernel, size_t* count) {
  *count = 1;
  return kernel != NULL ? 0 : kInvalidValue;
}
#endif
