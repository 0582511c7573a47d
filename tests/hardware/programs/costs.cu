// For each line of its input, prints the seconds that one launch of an empty kernel takes: until
// the call returns for "call", and otherwise with its share of the wait for the batch.
#include <chrono>
#include <iostream>
#include <string>

#include "common.h"

__global__ void nothing(int*) {}

int main() {
  using Clock = std::chrono::steady_clock;
  constexpr int kBatch = 100;
  const cudaStream_t stream = NewStream();
  int* data = Zeroed<int>(1);
  for (std::string work; std::getline(std::cin, work);) {
    std::chrono::duration<double> calls{}, total{};
    int launches = 0;
    for (; total.count() < 0.02; launches += kBatch) {
      const auto start = Clock::now();
      for (int i = 0; i < kBatch; ++i) nothing<<<1, 1, 0, stream>>>(data);
      calls += Clock::now() - start;
      MUST(cudaStreamSynchronize(stream));
      total += Clock::now() - start;
    }
    MUST(cudaGetLastError());
    std::cout << (work == "call" ? calls : total).count() / launches << std::endl;
  }
}
