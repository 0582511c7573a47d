// Usage: stalls waits|killed. A kernel runs for seconds; the program waits for it, or is killed.
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "common.h"

__global__ void quick(volatile int* begun) { *begun = 0; }

__global__ void stuck(volatile int* begun, unsigned ms) {
  *begun = 1;
  __threadfence_system();
  Linger(ms);
}

int main(int count, char** arguments) {
  int* begun = nullptr;
  MUST(cudaMallocHost(&begun, sizeof *begun));
  const cudaStream_t stream = NewStream();
  stuck<<<1, 1, 0, stream>>>(begun, 0);
  quick<<<1, 1, 0, stream>>>(begun);
  MUST(cudaStreamSynchronize(stream));

  quick<<<1, 1, 0, stream>>>(begun);
  stuck<<<1, 1, 0, stream>>>(begun, 10'000);  // culprit: stall
  quick<<<1, 1, 0, stream>>>(begun);
  if (count == 2 && std::strcmp(arguments[1], "killed") == 0) {
    // Some drivers submit nothing until they are asked about it.
    while (*static_cast<volatile int*>(begun) == 0) {
      if (cudaStreamQuery(stream) != cudaErrorNotReady) return 2;
      usleep(1000);
    }
    std::raise(SIGKILL);
  }
  MUST(cudaStreamSynchronize(stream));
}
