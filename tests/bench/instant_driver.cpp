#include "tests/bench/instant.h"

namespace {

[[gnu::tls_model("initial-exec")]] thread_local uint64_t calls = 0;

int Succeed() {
  ++calls;
  return 0;
}

template <class T>
int Answer(T* out, T value) {
  *out = value;
  return Succeed();
}

}  // namespace

extern "C" {

uint64_t DriverCalls() { return calls; }

int cuCtxGetCurrent(uintptr_t* context) { return Answer(context, uintptr_t{0x1000}); }
int cuCtxGetDevice(int* device) { return Answer(device, 0); }
int cuFuncGetName(const char** name, void* /*function*/) { return Answer(name, "kernel"); }
int cuThreadExchangeStreamCaptureMode(int* /*mode*/) { return Succeed(); }
int cuStreamIsCapturing(void* /*stream*/, int* status) { return Answer(status, 0); }
int cuStreamQuery(void* /*stream*/) { return Succeed(); }
int cuMemHostRegister_v2(void*, size_t, unsigned) { return Succeed(); }
int cuMemHostGetDevicePointer_v2(void** out, void* host, unsigned) { return Answer(out, host); }
int cuStreamWriteValue32_v2(void*, uint32_t* to, uint32_t value, unsigned) {
  return Answer(to, value);
}

int cuKernelGetParamInfo(void* /*kernel*/, size_t index, size_t* offset, size_t* size) {
  *offset = 8 * index;
  *size = 8;
  return index < kParameters ? Succeed() : 1;
}

int cuFuncGetParamInfo(void* function, size_t index, size_t* offset, size_t* size) {
  return cuKernelGetParamInfo(function, index, offset, size);
}

}  // extern "C"
