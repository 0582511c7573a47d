// Several threads launch on streams of their own; with "fault", one launch in the middle faults.
#include <thread>
#include <vector>

#include "tests/preload/scenarios/gpu.h"

__global__ void innocent(int* value) { *value = 1; }
__global__ void culprit(int* value) { *value = 1; }

int main(int argc, char** argv) {
  const bool fault = Mode(argc, argv) == "fault";
  std::vector<std::thread> threads;
  int* values = DeviceMemory();
  for (int index = 0; index < 4; ++index) {
    threads.emplace_back([=, stream = NewStream()] {
      for (int i = 0; i < 200; ++i) {
        innocent<<<1, 1, 0, stream>>>(values + index);
        if (fault && index == 2 && i == 50) culprit<<<1, 1, 0, stream>>>(nullptr);
      }
      (void)cudaStreamSynchronize(stream);
    });
  }
  for (std::thread& thread : threads) thread.join();
  std::printf("status %d\n", cudaDeviceSynchronize());
}
