// One kernel runs until the host sets a flag, which it does only after the launch has returned and
// after polling the stream many times. With "fault", the kernel then makes a misaligned store.
#include "tests/preload/scenarios/gpu.h"

__global__ void loop_kernel(volatile int* flag, char* buffer, int offset) {
  while (*flag == 0) {
  }
  *reinterpret_cast<int*>(buffer + offset) = 1;
}

int main(int argc, char** argv) {
  const bool fault = Mode(argc, argv) == "fault";
  volatile int* flag = Flag();
  char* buffer = DeviceMemory<char>();
  const GPU(Stream_t) stream = NewStream();
  for (int round = 0; round < 3; ++round) {
    *flag = 0;
    loop_kernel<<<1, 1, 0, stream>>>(flag, buffer, fault && round == 2 ? 2 : 0);  // site: loop
    MUST(GPU(PeekAtLastError)());
    for (int i = 0; i < 5000; ++i) (void)GPU(StreamQuery)(stream);
    *flag = 1;
    int status = 0;
    while ((status = GPU(StreamQuery)(stream)) == GPU(ErrorNotReady)) {  // site: poll
    }
    std::printf("round %d: %d\n", round, status);
  }
}
