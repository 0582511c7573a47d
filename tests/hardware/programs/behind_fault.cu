// Usage: behind_fault KERNEL. Asks the driver, with no gpuguard, what lands behind a fault. It
// prints 1 for each write that landed: a marker ahead, a marker behind, and a later kernel's store.
#include <cuda.h>
#include <dlfcn.h>
#include <unistd.h>

#include "faulty_kernels.h"

__global__ void store(volatile unsigned* word) { *word = 1; }

int main(int count, char** arguments) {
  const FaultyKernel kernel = count == 2 ? FaultyKernelNamed(arguments[1]) : nullptr;
  int* data = Zeroed<int>(16);
  const auto write_value = reinterpret_cast<decltype(&cuStreamWriteValue32)>(
      dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuStreamWriteValue32_v2"));
  if (kernel == nullptr || write_value == nullptr) {
    std::fputs("there is no such kernel, or the driver has no stream writes\n", stderr);
    return 2;
  }

  // Our own page, which the driver cannot take away with the context.
  void* page = std::aligned_alloc(getpagesize(), getpagesize());
  volatile unsigned* words = static_cast<unsigned*>(page);
  unsigned* on_gpu = nullptr;
  MUST(cudaHostRegister(page, getpagesize(), cudaHostRegisterPortable | cudaHostRegisterMapped));
  MUST(cudaHostGetDevicePointer(&on_gpu, page, 0));
  const cudaStream_t stream = NewStream();

  // The first round shows that all three do land behind a kernel that runs well.
  for (const int bad : {0, 1}) {
    words[0] = words[1] = words[2] = 0;
    hold<<<1, 1, 0, stream>>>(bad * 100);
    const int ahead = write_value(stream, reinterpret_cast<CUdeviceptr>(on_gpu), 1, 0);
    kernel<<<1, 1, 0, stream>>>(data, bad);
    const int behind = write_value(stream, reinterpret_cast<CUdeviceptr>(on_gpu + 1), 1, 0);
    store<<<1, 1, 0, stream>>>(on_gpu + 2);
    const cudaError_t status = cudaStreamSynchronize(stream);
    usleep(bad * 100'000);
    std::printf(R"({"error": %d, "queued": %d, "ahead": %u, "behind": %u, "kernel": %u})", status,
                ahead == 0 && behind == 0, words[0], words[1], words[2]);
    std::puts("");
  }
}
