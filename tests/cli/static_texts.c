// Linked with NVIDIA's static runtime, for its texts alone: it cannot start on the simulated GPU.
// So this fetches the driver's functions in the way that the runtime would.
#include <dlfcn.h>
#include <stdio.h>

const char* cudaGetErrorName(int);
const char* cudaGetErrorString(int);

typedef int (*Function)();

static Function Fetch(const char* name) {
  Function found = NULL;
  const Function fetch = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2");
  fetch(name, &found, 12000, 0L, NULL);
  return found;
}

static void Print(int error) {
  printf("%s: %s\n", cudaGetErrorName(error), cudaGetErrorString(error));
}

int main(void) {
  void *context, *module, *kernel;
  Fetch("cuInit")(0);
  Fetch("cuDevicePrimaryCtxRetain")(&context, 0);
  Fetch("cuCtxSetCurrent")(context);
  Fetch("cuModuleLoadData")(&module, "a module");
  Fetch("cuModuleGetFunction")(&kernel, module, "bad");
  Print(700);
  Fetch("cuLaunchKernel")(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
  Print(Fetch("cuCtxSynchronize")());
  Print(716);
}
