// The host runs far ahead of two streams, which cannot start until it has launched everything. So
// it ends only if nothing was waited for.

#include <csignal>

#include "gpu.h"

__global__ void gate(volatile int* open) {
  while (*open == 0) {
  }
}
__global__ void produce(int* data) { *data = 1; }
__global__ void consume(int* data) { *data += 1; }
__global__ void finish(int* data) { *data += 2; }
__global__ void stuck(volatile int* arrived) {
  for (*arrived = 1; *arrived != 0;) {
  }
}

int main(int argc, char** argv) {
  const std::string mode = Mode(argc, argv);
  if (mode == "reset") {
    produce<<<1, 1>>>(DeviceMemory());
    MUST(GPU(DeviceSynchronize)());
    MUST(GPU(DeviceReset)());
  }
  int* data = DeviceMemory();
  volatile int* open = Flag();
  volatile int* arrived = Flag();
  const auto first = NewStream();
  const auto second = NewStream();
  GPU(Event_t) produced = nullptr;
  MUST(GPU(EventCreate)(&produced));

  const bool dies = mode == "killed" || mode == "aborts";
  gate<<<1, 1, 0, first>>>(open);
  for (int i = mode == "long" ? 5000 : 20; i > 0; --i) produce<<<1, 1, 0, first>>>(data);
  if (dies) stuck<<<1, 1, 0, first>>>(arrived);
  consume<<<1, 1, 0, first>>>(mode == "healthy" ? data : nullptr);  // site: culprit
  MUST(GPU(EventRecord)(produced, first));
  finish<<<1, 1, 0, first>>>(data);
  MUST(GPU(StreamWaitEvent)(second, produced, 0));
  finish<<<1, 1, 0, second>>>(data + 1);
  MUST(GPU(MemsetAsync)(data + 2, 0, sizeof(int), second));
  *open = 1;

  while (dies && *arrived == 0) {
  }
  if (dies) std::raise(mode == "killed" ? SIGKILL : SIGABRT);
  const int status = GPU(DeviceSynchronize)();
  for (int i = mode == "echoes" ? 2000000 : 0; i > 0; --i) (void)GPU(StreamQuery)(first);
  std::printf("status %d\n", status);
}
