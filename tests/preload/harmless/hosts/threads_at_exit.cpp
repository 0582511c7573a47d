// Returns from main while threads make calls, and lets them go on after every destructor has run.
#include <sched.h>

#include <atomic>

#include "gpu_work.h"

namespace {

std::atomic<int> calls;

void* CallForEver(void*) {
  for (;; ++calls) {
    void* block = nullptr;
    cudaMalloc(&block, 256);
    cudaFree(block);
  }
}

void AwaitCalls() {
  for (const int before = calls; calls < before + 200;) sched_yield();
}

// Streams are flushed last of all.
ssize_t Flush(void*, const char* bytes, size_t size) {
  AwaitCalls();
  return write(STDOUT_FILENO, bytes, size);
}

}  // namespace

int main() {
  for (int i = 0; i < 4; ++i) {
    pthread_t thread;
    pthread_create(&thread, nullptr, CallForEver, nullptr);
    pthread_detach(thread);
  }
  AwaitCalls();
  fputs("still calling\n", fopencookie(nullptr, "w", {nullptr, Flush, nullptr, nullptr}));
}
