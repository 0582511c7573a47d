// A library that allocates while it is being loaded.
#include <cstdio>

extern "C" int TestAllocate(void* handler, void* invoke);

namespace {

[[gnu::constructor]] void Allocate() {
  printf("constructor");
  printf(" code:%d\n", TestAllocate(nullptr, nullptr));
}

}  // namespace
