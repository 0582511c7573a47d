#include "base/forks.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <new>

#include "base/clock.h"

namespace gpuguard {
namespace {

constexpr uint64_t kForkPatienceNs = 1'000'000'000;

// The kernel gives a child this page as zeros, even where no fork handler runs.
struct ForkState {
  std::atomic<pid_t> owner = 0;
  std::atomic<int> delays = 0;  // Threads that have a ForkDelay.
  std::atomic<int> forks = 0;   // Threads that are forking.
  std::atomic<uint64_t> overdue_ns = 0;
};

constinit ForkState unwiped;  // Until the constructor has run, and before Linux 4.14.
constinit std::atomic<ForkState*> fork_state = &unwiped;
constinit std::atomic<pid_t> first_owner = 0;

[[gnu::tls_model("initial-exec")]] constinit thread_local struct {
  bool delays = false;
  bool forks = false;
} here;

void BeforeFork() {
  ForkState& state = *fork_state;
  here.forks = true;
  state.overdue_ns = Now(CLOCK_MONOTONIC) + 2 * kForkPatienceNs;
  ++state.forks;
  // A signal handler may be forking from inside this thread's own.
  const int own = here.delays ? 1 : 0;
  for (const Deadline deadline(kForkPatienceNs); state.delays > own && deadline.Pause();) {
  }
}

void AfterForkInParent() {
  --fork_state.load()->forks;
  here.forks = false;
}

void AfterForkInChild() {
  new (fork_state) ForkState{getpid(), here.delays ? 1 : 0};
  here.forks = false;
}

[[gnu::constructor]] void WatchForks() {
  first_owner = getpid();
  void* page =
      mmap(nullptr, sizeof(ForkState), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page != MAP_FAILED && madvise(page, sizeof(ForkState), MADV_WIPEONFORK) == 0) {
    fork_state = new (page) ForkState{first_owner.load()};
  }
  pthread_atfork(BeforeFork, AfterForkInParent, AfterForkInChild);
}

}  // namespace

pid_t MemoryOwner() noexcept {
  ForkState& state = *fork_state;
  if (&state == &unwiped) return getpid();
  if (state.owner == 0) state.owner = getpid();
  return state.owner;
}

bool IsForkedChild() noexcept { return first_owner != 0 && first_owner != MemoryOwner(); }

ForkDelay::ForkDelay() noexcept {
  if (here.delays) return;
  ForkState& state = *fork_state;
  const auto must_wait = [&state] {
    return state.forks > 0 && !here.forks && Now(CLOCK_MONOTONIC) < state.overdue_ns;
  };
  count_ = &state.delays;
  // Counted before looking, as a fork does, so that at least one of the two sees the other.
  for (++*count_; must_wait(); ++*count_) {
    --*count_;
    for (const Deadline deadline(UINT64_MAX); must_wait();) deadline.Pause();
  }
  here.delays = true;
}

ForkDelay::~ForkDelay() {
  if (count_ == nullptr) return;
  here.delays = false;
  --*count_;
}

}  // namespace gpuguard
