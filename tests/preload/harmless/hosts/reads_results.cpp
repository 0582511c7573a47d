// Prints all that a call leaves behind: its code, out-parameters, errno and the last error.
#include <cerrno>

#include "gpu_work.h"

namespace {

void* pointer;
size_t pitch;

void Show(const char* name, int (*call)()) {
  pointer = &pitch;
  pitch = 77;
  errno = EDOM;
  const int status = call();
  const int error = errno;
  const char* state = pointer == &pitch ? "kept" : pointer == nullptr ? "null" : "set";
  printf("%s %d, errno %d, pointer %s, pitch %zu, last %d\n", name, status, error, state, pitch,
         cudaGetLastError());
}

}  // namespace

int main() {
  Show("first", []() -> int { return cudaMalloc(&pointer, 256); });
  Show("malloc", []() -> int { return cudaMalloc(&pointer, kTooMuch); });
  Show("pitch", []() -> int { return cudaMallocPitch(&pointer, &pitch, 1 << 20, 1 << 30); });
  Show("pool", []() -> int { return cudaMallocAsync(&pointer, kTooMuch, nullptr); });
  Show("nowhere", []() -> int { return cudaMalloc(nullptr, 256); });
  Show("stream", []() -> int {
    return cudaStreamCreateWithFlags(reinterpret_cast<cudaStream_t*>(&pointer), 99);
  });
  Show("device", []() -> int { return cudaSetDevice(99); });
  Work();  // The driver changes errno when it loads its first kernel.
  cudaGetLastError();
  Show("fault", Fault);
  Show("after", []() -> int { return cudaMalloc(&pointer, 256); });
}
