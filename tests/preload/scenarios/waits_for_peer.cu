// One thread launches a kernel on each GPU, and each kernel waits for the other.
#include "tests/preload/scenarios/gpu.h"

__device__ void Meet(volatile int* mine, volatile int* theirs) {
  *mine = 1;
  __threadfence_system();
  while (*theirs == 0) {
  }
}

__global__ void exchange(volatile int* mine, volatile int* theirs) { Meet(mine, theirs); }
__global__ void ncclDevKernel_AllReduce(volatile int* mine, volatile int* theirs) {
  Meet(mine, theirs);
}

__global__ void compute() {}

// Posts a receive, computes meanwhile, and only then lets the peer answer. Were each round to cost
// sync mode a timeout, this would not end in a test's time.
void Overlap(volatile int* mine, volatile int* theirs) {
  const GPU(Stream_t) receiving = NewStream(), computing = NewStream();
  for (int round = 0; round < 500; ++round) {
    *theirs = 0;
    ncclDevKernel_AllReduce<<<1, 1, 0, receiving>>>(mine, theirs);
    compute<<<1, 1, 0, computing>>>();
    *theirs = 1;
    MUST(GPU(DeviceSynchronize)());
  }
}

int main(int argc, char** argv) {
  const std::string mode = Mode(argc, argv);
  const bool nccl = !mode.empty();
  volatile int* flags[] = {Flag(), Flag()};
  if (mode == "overlap") Overlap(flags[0], flags[1]);
  for (int device = 0; device < 2; ++device) {
    MUST(GPU(SetDevice)(device));
    if (nccl) {
      ncclDevKernel_AllReduce<<<1, 1>>>(flags[device], flags[1 - device]);
    } else {
      exchange<<<1, 1>>>(flags[device], flags[1 - device]);
    }
  }
  for (int device = 0; device < 2; ++device) {
    MUST(GPU(SetDevice)(device));
    MUST(GPU(DeviceSynchronize)());
  }
  std::puts("both finished");
}
