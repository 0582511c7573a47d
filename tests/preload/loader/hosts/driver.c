// Stands in for libcuda.so.1.

#include "host.h"

// Blocks are addresses only. The last one freed is handed out again.
static uintptr_t next_block = 0x10000;
static void* spare_block;
static int status;

int cuInit(unsigned flags) { return flags == 0 ? 0 : kInvalidValue; }

int cuCtxGetCurrent(void** context) {
  *context = &status;
  return 0;
}

int cuCtxGetDevice(int* device) {
  *device = 0;
  return 0;
}

int cuFuncGetName(const char** name, const char* kernel) {
  *name = kernel;
  return 0;
}

int cuMemAlloc_v2(void** out, size_t bytes) {
  printf("driver: cuMemAlloc_v2 %zu\n", bytes);
  if (bytes > kMemorySize) return kOutOfMemory;
  *out = __atomic_exchange_n(&spare_block, NULL, __ATOMIC_RELAXED);
  if (*out == NULL) *out = (void*)__atomic_fetch_add(&next_block, kMemorySize, __ATOMIC_RELAXED);
  return 0;
}

int cuMemFree_v2(void* block) {
  puts("driver: cuMemFree_v2");
  __atomic_store_n(&spare_block, block, __ATOMIC_RELAXED);
  return 0;
}

#define LAUNCH(name)                                                                               \
  int name(const void* kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,    \
           unsigned bz, unsigned shared, void* stream, void** arguments, void** extra) {           \
    printf("driver: " #name " %s %u %u %d\n", (const char*)kernel, gx* gy* gz* bx* by* bz, shared, \
           stream || arguments || extra);                                                          \
    status = kIllegalAddress;                                                                      \
    return 0;                                                                                      \
  }
LAUNCH(cuLaunchKernel)
LAUNCH(cuLaunchKernel_ptsz)
LAUNCH(cuLaunchKernel_v9)

int cuCtxSynchronize(void) { return status; }

int cuCtxSynchronize_v2(void* context) { return context == &status ? status : kInvalidValue; }

// From before CUDA 3.2.
int cuMemcpyHtoD(void) { return kInvalidValue; }

static void* FindOwn(const char* name) {
  return dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), name);
}

int FindsItself(void) { return FindOwn("cuMemAlloc_v2") == (void*)cuMemAlloc_v2; }

static const char* ExportFor(const char* name, int version, uint64_t flags) {
  if (Is(name, "cuMemAlloc")) return "cuMemAlloc_v2";
  if (Is(name, "cuMemFree")) return "cuMemFree_v2";
  if (Is(name, "cuGetProcAddress") && version >= 12000) return "cuGetProcAddress_v2";
  if (Is(name, "cuCtxSynchronize") && version >= 13000) return "cuCtxSynchronize_v2";
  if (Is(name, "cuLaunchKernel") && version >= 13000) return "cuLaunchKernel_v9";
  if (Is(name, "cuLaunchKernel") && flags == kPerThreadFlag) return "cuLaunchKernel_ptsz";
  return name;
}

int cuGetProcAddress_v2(const char* name, void** out, int version, uint64_t flags, int* result) {
  if (version > kDriverVersion) return kInvalidValue;
  *out = FindOwn(ExportFor(name, version, flags));
  if (result != NULL) *result = *out == NULL;
  return 0;
}

int cuGetProcAddress(const char* name, void** out, int version, uint64_t flags) {
  return cuGetProcAddress_v2(name, out, version, flags, NULL);
}
