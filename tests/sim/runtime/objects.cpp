// Making and destroying streams and events.
#include "tests/sim/runtime/instance.h"

namespace gpuguard::sim {

extern "C" {

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return Forward(&Driver::StreamCreateWithPriority, stream, 0, 0);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return Forward(&Driver::StreamCreateWithPriority, stream, flags, 0);
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
  return Forward(&Driver::StreamCreateWithPriority, stream, flags, priority);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return Forward(&Driver::StreamDestroy, stream);
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return Forward(&Driver::ThreadExchangeStreamCaptureMode, As<CUstreamCaptureMode>(mode));
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return Forward(&Driver::EventCreate, event, 0); }

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return Forward(&Driver::EventCreate, event, flags);
}

cudaError_t cudaIpcGetEventHandle(cudaIpcEventHandle_t* handle, cudaEvent_t event) {
  return Forward(&Driver::IpcGetEventHandle, As<CUipcEventHandle>(handle), event);
}

cudaError_t cudaIpcOpenEventHandle(cudaEvent_t* event, cudaIpcEventHandle_t handle) {
  return Forward(&Driver::IpcOpenEventHandle, event, *As<CUipcEventHandle>(&handle));
}

cudaError_t cudaEventDestroy(cudaEvent_t event) { return Forward(&Driver::EventDestroy, event); }

cudaError_t cudaEventQuery(cudaEvent_t event) { return Forward(&Driver::EventQuery, event); }

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return Forward(&Driver::EventSynchronize, event);
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return Forward(&Driver::EventElapsedTime, milliseconds, start, end);
}

}  // extern "C"
}  // namespace gpuguard::sim
