// A server with a stream for each request. It never waits: a host callback tells it of the end.
#include <cstdlib>

#include "tests/bench/host.h"

namespace {

constexpr int kTimed = 250;
constexpr int kDestroyed = 20'000;

void Serve() {
  constexpr unsigned kNonBlocking = 1;
  void* stream = nullptr;
  bool done = false;
  cudaStreamCreateWithFlags(&stream, kNonBlocking);
  bench::Launch(stream);
  cudaLaunchHostFunc(
      stream, [](void* flag) { *static_cast<bool*>(flag) = true; }, &done);
  RunHostFunction();
  if (!done) std::abort();
  cudaStreamDestroy(stream);
}

// The mean, so that work that is done only now and then counts.
double CostOfRequests(int count) {
  const auto serve_all = [count] {
    for (int i = 0; i < count; ++i) Serve();
  };
  return bench::Microseconds(serve_all, CLOCK_THREAD_CPUTIME_ID) / count;
}

}  // namespace

int main() {
  bench::WarmUp();
  Serve();
  bench::Print("first", CostOfRequests(kTimed));
  CostOfRequests(kDestroyed - kTimed);
  bench::Print("later", CostOfRequests(kTimed));
}
