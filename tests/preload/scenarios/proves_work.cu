// The kernel `earlier` runs, the program waits for it in some way or only seems to, and then
// `culprit` faults.
#include <thread>

#include "tests/preload/scenarios/gpu.h"

__global__ void earlier(int* value) { *value = 1; }
__global__ void culprit(int* value) { *value = 1; }

int main(int argc, char** argv) {
  const std::string mode = Mode(argc, argv);
  int* value = DeviceMemory(1 << 20);
  static int host[1 << 18];
  const cudaStream_t stream = NewStream(mode == "blocking-stream" ? 0 : cudaStreamNonBlocking);
  const cudaStream_t other = NewStream();
  cudaEvent_t event = nullptr;
  MUST(cudaEventCreate(&event));

  if (mode == "event-too-early") MUST(cudaEventRecord(event, stream));
  if (mode == "first-call-of-thread") {
    std::thread([value] { earlier<<<1, 1>>>(value); }).join();
  } else if (mode == "other-threads-stream") {
    std::thread([value] { earlier<<<1, 1, 0, cudaStreamPerThread>>>(value); }).join();
  } else {
    earlier<<<1, 1, 0, mode.find("legacy") == 0 ? nullptr : stream>>>(value);
  }
  if (mode != "event-too-early") MUST(cudaEventRecord(event, stream));

  if (mode == "device" || mode == "first-call-of-thread") MUST(cudaDeviceSynchronize());
  if (mode == "stream") MUST(cudaStreamSynchronize(stream));
  if (mode == "event" || mode == "event-too-early") MUST(cudaEventSynchronize(event));
  while (mode == "query" && cudaStreamQuery(stream) != cudaSuccess) {
  }
  while (mode == "event-query" && cudaEventQuery(event) != cudaSuccess) {
  }
  if (mode == "wait") MUST(cudaStreamWaitEvent(other, event));
  if (mode == "wait" || mode == "other-stream") MUST(cudaStreamSynchronize(other));
  if (mode == "legacy-copy" || mode == "blocking-stream" || mode == "non-blocking-stream") {
    MUST(cudaMemcpy(host, value, sizeof(int), cudaMemcpyDeviceToHost));
  }
  if (mode == "legacy-empty-copy") MUST(cudaMemcpy(host, value, 0, cudaMemcpyDeviceToHost));
  if (mode == "legacy-device-copy") MUST(cudaMemcpy(value + 1, value, 4, cudaMemcpyDeviceToDevice));
  if (mode == "other-threads-stream") MUST(cudaStreamSynchronize(cudaStreamPerThread));
  if (mode == "destroyed") MUST(cudaStreamDestroy(stream));
  if (mode == "other-device") {
    MUST(cudaSetDevice(1));
    MUST(cudaDeviceSynchronize());
    MUST(cudaSetDevice(0));
  }

  if (mode == "copy-on-other-device") {
    MUST(cudaSetDevice(1));
    MUST(cudaMemsetAsync(DeviceMemory(), 0, 4));
    MUST(cudaSetDevice(0));
  }

  culprit<<<1, 1, 0, other>>>(nullptr);
  if (mode == "reset") (void)cudaDeviceReset();
  std::printf("status %d\n", cudaDeviceSynchronize());
}
