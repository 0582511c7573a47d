// Prints the return addresses of some calls, as addresses in its own file. The tests compile it in
// many ways, and find the lines by their comments.
#include <link.h>

#include <cstdio>

#define INLINE __attribute__((always_inline))

__attribute__((noinline)) void Report() {
  std::printf("%lu\n", reinterpret_cast<unsigned long>(__builtin_return_address(0)) -
                           _r_debug.r_map->l_addr);
}

namespace shop {

template <class T>
struct Till {
  INLINE void Ring(T /*amount*/) {
    Report();  // in Ring
  }
};

namespace {
struct Clerk {
  INLINE inline void Serve();
};
void Clerk::Serve() {
  Till<int>().Ring(1);  // in Serve
}
}  // namespace

__attribute__((noinline)) void Open(int hours) {
  for (int hour = 0; hour < hours; ++hour) {
    Clerk().Serve();  // in Open
  }
}

__attribute__((noinline)) void Close() {
  const auto lock = []() __attribute__((noinline)) {
    Report();  // in the lambda
  };
  lock();
}

}  // namespace shop

int main(int argc, char** /*argv*/) {
  shop::Open(argc);
  shop::Close();
}
