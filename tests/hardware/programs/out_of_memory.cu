// Usage: out_of_memory SCENE BYTES. A request for BYTES fails, and each scene meets that in its own
// way. All then show that the context lives.
#include <gpuguard/gpuguard.h>

#include <map>
#include <new>
#include <string>

#include "common.h"

__global__ void fill(int* values) { values[threadIdx.x] = 42; }

void NamesTheType(size_t bytes) {
  int* values = nullptr;
  try {
    cudaMalloc(&values, bytes);  // culprit: named
    std::puts("went on");
  } catch (const gpuguard::OutOfMemory& error) {
    std::printf("caught at the allocation, of %s size; last error %d\n",
                error.bytes() == bytes ? "its" : "another", cudaGetLastError());
  }
}

void IgnoresBeneathHandler(size_t bytes) {
  int* values = nullptr;
  try {
    cudaMalloc(&values, bytes);  // culprit: ignored-caught
    std::puts("went on");
    fill<<<1, 32>>>(values);
    std::puts("launched");
  } catch (const std::exception&) {
    std::printf("caught at the launch; last error %d\n", cudaGetLastError());
  }
}

void Ignores(size_t bytes) {
  int* values = nullptr;
  cudaMalloc(&values, bytes);  // culprit: ignored
  fill<<<1, 32>>>(values);
  std::printf("last error %d\n", cudaGetLastError());

  // There the error could be the allocation's own. Here it can only be the launch's.
  void* arguments[] = {&values};
  cudaMalloc(&values, bytes);
  std::printf("launch gave %d\n",
              cudaLaunchKernel(reinterpret_cast<void*>(fill), dim3(1), dim3(32), arguments));
  cudaGetLastError();
}

void Handles(size_t bytes) {
  try {
    int* values = nullptr;
    if (cudaMalloc(&values, bytes) != cudaSuccess) {
      std::printf("saw the code; last error %d\n", cudaGetLastError());
      MUST(cudaMalloc(&values, 1024));
    }
    fill<<<1, 32>>>(values);

    int* workspace = nullptr;
    cudaMalloc(&workspace, bytes);
    if (cudaGetLastError() != cudaSuccess) std::puts("saw the last error");
    fill<<<1, 32>>>(values);

    int* cache = nullptr;
    cudaMalloc(&cache, bytes);
    if (cache == nullptr) std::puts("saw the pointer");
    fill<<<1, 32>>>(cache != nullptr ? cache : values);
    std::printf("last error %d\n", cudaGetLastError());
  } catch (const std::bad_alloc&) {
    std::puts("gave up");
  }
}

int main(int count, char** arguments) {
  const std::map<std::string, void (*)(size_t)> scenes = {{"named", NamesTheType},
                                                          {"ignored-caught", IgnoresBeneathHandler},
                                                          {"ignored", Ignores},
                                                          {"handled", Handles}};
  if (count != 3 || scenes.count(arguments[1]) == 0) return 2;
  int* values = Zeroed<int>(32);
  scenes.at(arguments[1])(std::stoull(arguments[2]));

  int first = 0;
  fill<<<1, 32>>>(values);
  MUST(cudaMemcpy(&first, values, sizeof first, cudaMemcpyDeviceToHost));
  std::printf("the context lives: %d\n", first);
}
