// Waits for a kernel that never ends, or that ends on SIGUSR1. The mode says how it waits.
#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "tests/preload/scenarios/gpu.h"

__global__ void spin(volatile int* flag) {
  while (*flag == 0) {
  }
}

__global__ void release(volatile int* flag) { *flag = 1; }
__global__ void compute() {}

// The first wavefront leaves, and the others wait for it at a barrier that counts every thread.
__global__ void reduce(int* arrived) {
  if (threadIdx.x < 64) return;
  atomicAdd(arrived, 1);
  __syncthreads();
  while (*static_cast<volatile int*>(arrived) < static_cast<int>(blockDim.x)) {
  }
}

volatile int* flag;
volatile std::sig_atomic_t signalled;

void AwaitSignal() {
  while (signalled == 0) usleep(1000);
}

void MissBarrier() {
  const GPU(Stream_t) stream = NewStream();
  compute<<<1, 1, 0, stream>>>();
  MUST(GPU(StreamSynchronize)(stream));
  reduce<<<1, 128, 0, stream>>>(const_cast<int*>(flag));  // site: reduce
  compute<<<1, 1, 0, stream>>>();
  std::puts("launched");
  MUST(GPU(StreamSynchronize)(stream));  // site: barrier
}

// Only the second kernel lets the first one end.
void LaunchBehindSpinner() {
  const GPU(Stream_t) other = NewStream();
  int* const result = DeviceMemory();
  spin<<<1, 1>>>(flag);  // site: spinner
  std::thread reader([result] {
    int value = 0;
    MUST(GPU(Memcpy)(&value, result, sizeof value, GPU(MemcpyDeviceToHost)));  // site: copy
  });
  std::puts("launched");
  release<<<1, 1, 0, other>>>(flag);  // site: release
  reader.join();
}

void Poll() {
  GPU(Event_t) event = nullptr;
  MUST(GPU(EventCreate)(&event));
  MUST(GPU(EventRecord)(event));
  while (GPU(EventQuery)(event) == GPU(ErrorNotReady)) {  // site: poll
    static_cast<void>(GPU(GetLastError)());
    usleep(50);
  }
}

// Nearly all of its time goes on short waits of both kinds.
void Work() {
  std::puts("launched");
  while (signalled == 0) {
    for (const bool polling : {true, false}) {
      *flag = 0;
      spin<<<1, 1>>>(flag);
      for (int i = 0; polling && i < 20; ++i) static_cast<void>(GPU(StreamQuery)(nullptr));
      *flag = 1;
      MUST(GPU(DeviceSynchronize)());
    }
  }
}

int main(int argc, char** argv) {
  const std::string mode = Mode(argc, argv);
  flag = Flag();
  std::signal(SIGUSR1, [](int) { signalled = *flag = 1; });
  if (mode == "barrier") {
    MissBarrier();
  } else if (mode == "first-launch") {
    LaunchBehindSpinner();
  } else if (mode == "grid") {
    spin<<<std::stoi(argv[2]), 512>>>(flag);
    MUST(GPU(DeviceSynchronize)());
  } else if (mode == "work") {
    Work();
  } else if (mode == "thread-exit") {
    pthread_exit(nullptr);
  } else {
    spin<<<1, 1>>>(flag);  // site: spin
    if (mode == "idle") static_cast<void>(GPU(StreamQuery)(nullptr));
    std::puts("launched");
    if (mode == "idle") AwaitSignal();
    if (mode == "poll") Poll();
#ifdef CUDART_VERSION
    if (cudaFunction_t handle = nullptr; mode == "handle") {
      MUST(cudaGetFuncBySymbol(&handle, reinterpret_cast<const void*>(compute)));  // site: handle
    }
#endif
    while (mode == "flood") compute<<<1, 1>>>();  // site: flood
    MUST(GPU(DeviceSynchronize)());               // site: wait
  }
  std::puts("finished");
}
