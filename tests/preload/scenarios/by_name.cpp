// Usage: by_name linked|dlsym|resolver
// Reaches the CUDA driver by one route, allocates, and launches a kernel of a module.
#include <cuda.h>
#include <dlfcn.h>
#include <gpuguard/gpuguard.h>

#include <cstdio>
#include <string>

namespace {

std::string route;

template <class Function>
Function* Get(Function* linked, const char* symbol, const char* name) {
  if (route == "linked") return linked;
  void* found = nullptr;
  if (route == "dlsym") found = dlsym(dlopen("libcuda.so.1", RTLD_NOW), symbol);
  if (route == "resolver") cuGetProcAddress(name, &found, 12000, 0, nullptr);
  return reinterpret_cast<Function*>(found);
}

}  // namespace

int main(int, char** argv) {
  route = argv[1];
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  CUdeviceptr block = 0;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 1);
  cuCtxSetCurrent(context);
  cuModuleLoadData(&module, "a module");
  Get(cuModuleGetFunction, "cuModuleGetFunction", "cuModuleGetFunction")(&kernel, module,
                                                                         "_Z6kernelPf");
  const auto allocate = Get(cuMemAlloc, "cuMemAlloc_v2", "cuMemAlloc");
  allocate(&block, 512);
  try {
    CUdeviceptr too_much = 0;
    std::printf("returned %d\n", allocate(&too_much, size_t{1} << 46));
  } catch (const gpuguard::OutOfMemory&) {
    std::puts("caught");
  }
  void* arguments[] = {&block};
  const auto launch = Get(cuLaunchKernel, "cuLaunchKernel", "cuLaunchKernel");
  launch(kernel, 3, 1, 1, 64, 1, 1, 0, nullptr, arguments, nullptr);  // site: launch
  std::printf("status %d\n", Get(cuCtxSynchronize, "cuCtxSynchronize", "cuCtxSynchronize")());
}
