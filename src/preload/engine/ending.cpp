#include "preload/engine/ending.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <functional>
#include <new>

#include "base/clock.h"
#include "base/own_stack.h"
#include "preload/engine/process.h"
#include "preload/record/pause.h"

namespace gpuguard::preload {
namespace {

// The thread that holds the lock may be the one that a signal has interrupted, or be stopped.
constexpr uint64_t kLockPatienceNs = 100'000'000;
constexpr size_t kStackSize = size_t{64} << 10;

// Calls `work` with the session and with whether the other threads stand still.
template <class Work>
void WithOwnSession(Work work) noexcept {
  Engine* engine = RunningEngine();
  if (engine == nullptr || engine->session.file.owner() != getpid()) return;
  Session& session = engine->session;
  const int saved_errno = errno;
  // A handler that made a GPU call would wait for the lock for ever.
  sigset_t all;
  sigset_t mask;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &mask);
  const NoCancellation no_cancellation;

  const auto locking = [&session, &work] {
    session.AwaitEvidence(kLockPatienceNs);
    const Pause pause(session, kLockPatienceNs);
    work(session, pause.complete());
  };
  try {
    // A signal handler's own stack may have next to no room left.
    if (log::Acquire(session.writer.header().exited) == 0)
      RunOnOwnStack(kStackSize, std::ref(locking));
  } catch (const std::bad_alloc&) {
    locking();
  }

  pthread_sigmask(SIG_SETMASK, &mask, nullptr);
  errno = saved_errno;
}

}  // namespace

void BeforeImmediateExit(std::optional<int> status) noexcept {
  WithOwnSession([status](Session& session, bool locked) {
    session.writer.header().skipped_exit_handlers = 1;
    session.RecordExit(status);
    // A copy of a log that is being written may be torn, and is worth it only as the sole one.
    if (locked || session.file.is_on_network()) session.file.Finish();
  });
}

// The call may fail, so the log stays live. The next process releases its blank blocks.
void BeforeExec() noexcept {
  WithOwnSession([](Session& session, bool /*locked*/) {
    log::Header& header = session.writer.header();
    header.last_ns = Now(CLOCK_REALTIME);
    ++std::atomic_ref(header.execs);
    session.file.Save(log::Copy::kFinal);
  });
}

void AfterFailedExec() noexcept {
  WithOwnSession([](Session& session, bool /*locked*/) {
    const std::atomic_ref execs(session.writer.header().execs);
    // Another thread may have made the log since the call began.
    if (execs != 0) --execs;
    session.file.Save(log::Copy::kInterim);
  });
}

}  // namespace gpuguard::preload
