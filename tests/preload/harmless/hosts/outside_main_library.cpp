// The loader starts a program's libraries before the preload, and ends them after it.
#include "gpu_work.h"

namespace {

bool only_last = false;

[[gnu::constructor]] void First(int, char** argv) {
  only_last = Is(argv[1], "only-last");
  if (!only_last) printf("library's constructor %d\n", Work());
}

[[gnu::destructor]] void Last() {
  void* block = nullptr;
  printf("library's destructor %d\n", cudaMalloc(&block, kTooMuch));
}

}  // namespace

bool CallsOnlyLast() { return only_last; }
