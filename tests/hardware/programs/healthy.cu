// Correct work by many routes. It prints its results, and how many launches it made.
#include <numeric>
#include <thread>
#include <vector>

#include "common.h"

constexpr int kCount = 256;
constexpr size_t kBytes = kCount * sizeof(unsigned);

__global__ void mix(unsigned* values, unsigned salt) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  values[i] = values[i] * 31 + i + salt;
}

void Show(const char* route, const unsigned* values, cudaStream_t stream) {
  std::vector<unsigned> host(kCount);
  MUST(cudaMemcpyAsync(host.data(), values, kBytes, cudaMemcpyDefault, stream));
  MUST(cudaStreamSynchronize(stream));
  std::printf("%s %u\n", route, std::accumulate(host.begin(), host.end(), 0U));
}

// Each route returns its launches, without those that were captured.
int Streams() {
  unsigned* values = Zeroed<unsigned>(kCount);
  const cudaStream_t streams[] = {NewStream(), NewStream()};
  cudaEvent_t done = nullptr;
  MUST(cudaEventCreateWithFlags(&done, cudaEventDisableTiming));
  for (int i = 0; i < 20; ++i) {
    mix<<<2, 128, 0, streams[i % 2]>>>(values, i);
    MUST(cudaEventRecord(done, streams[i % 2]));
    MUST(cudaStreamWaitEvent(streams[1 - i % 2], done));
  }
  Show("streams", values, streams[0]);
  MUST(cudaFree(values));
  return 20;
}

int KindsOfMemory() {
  const cudaStream_t stream = NewStream();
  unsigned *pooled = nullptr, *managed = nullptr, *pinned = nullptr;
  MUST(cudaMallocManaged(&managed, kBytes));
  MUST(cudaMallocHost(&pinned, kBytes));
  MUST(cudaMallocAsync(&pooled, kBytes, stream));
  for (unsigned* values : {pooled, managed, pinned}) {
    MUST(cudaMemsetAsync(values, 1, kBytes, stream));
    mix<<<2, 128, 0, stream>>>(values, 5);
    Show("memory", values, stream);
  }
  MUST(cudaFreeAsync(pooled, stream));
  MUST(cudaFree(managed));
  MUST(cudaFreeHost(pinned));
  return 3;
}

int Graph() {
  unsigned* values = Zeroed<unsigned>(kCount);
  const cudaStream_t stream = NewStream();
  const auto capture = [&](unsigned salt) {
    cudaGraph_t graph = nullptr;
    MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int i = 0; i < 4; ++i) mix<<<2, 128, 0, stream>>>(values, salt + i);
    MUST(cudaStreamEndCapture(stream, &graph));
    return graph;
  };
  cudaGraphExec_t executable = nullptr;
  cudaGraphExecUpdateResultInfo update{};
  MUST(cudaGraphInstantiate(&executable, capture(1), 0));
  MUST(cudaGraphLaunch(executable, stream));
  MUST(cudaGraphExecUpdate(executable, capture(9), &update));
  MUST(cudaGraphLaunch(executable, stream));
  Show("graph", values, stream);
  return 0;
}

int Threads() {
  unsigned* blocks[4];
  std::vector<std::thread> threads;
  for (unsigned*& values : blocks) values = Zeroed<unsigned>(kCount);
  for (unsigned* values : blocks) {
    threads.emplace_back([values] {
      for (int i = 0; i < 10; ++i) mix<<<2, 128, 0, cudaStreamPerThread>>>(values, i);
      MUST(cudaStreamSynchronize(cudaStreamPerThread));
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (unsigned* values : blocks) Show("thread", values, nullptr);
  return 40;
}

int main() {
  int launches = 0;
  for (const auto route : {Streams, KindsOfMemory, Graph, Threads}) launches += route();
  MUST(cudaGetLastError());
  MUST(cudaDeviceSynchronize());
  std::printf("launches %d\n", launches);
}
