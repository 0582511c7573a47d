// Waits for a kernel that never ends.
#include "tests/scenarios/gpu.h"

__global__ void spin(volatile int* flag) {
  while (*flag == 0) {
  }
}

int main(int argc, char** argv) {
  Mode(argc, argv);
  spin<<<1, 1>>>(Flag());  // site: spin
  std::puts("launched");
  MUST(GPU(DeviceSynchronize)());  // site: wait
}
