// One thread launches a kernel on each GPU, and each kernel waits for the other.
#include "tests/scenarios/gpu.h"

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

int main(int argc, char** argv) {
  const bool nccl = Mode(argc, argv) == "nccl";
  volatile int* flags[] = {Flag(), Flag()};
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
