#pragma once

#include <pthread.h>

#include <atomic>
#include <cerrno>
#include <exception>

#include "preload/engine/live.h"
#include "preload/engine/scopes.h"
#include "preload/policy/checks/checks.h"
#include "preload/policy/graphs/graphs.h"
#include "preload/policy/hang/watchdog.h"
#include "preload/policy/markers/markers.h"
#include "preload/policy/misuse/misuse.h"
#include "preload/policy/oom/ignored_failures.h"
#include "preload/policy/sync/sync.h"
#include "preload/record/kernel_names.h"
#include "preload/record/session.h"
#include "preload/record/thread_state.h"

// The life of the engine in a process: start, threads, fork, failure and exit.
namespace gpuguard::preload {

struct Engine {
  Engine(Settings settings, KernelNames& names, uint64_t loaded_ns)
      : session(std::move(settings), names, loaded_ns), sync(session) {}

  Session session;
  SyncPolicy sync;
  Violations violations{session};
  CheckPolicy checks{session, sync, violations};
  IgnoredFailures ignored{session, violations};
  MarkerPolicy markers{session};
  GraphPolicy graphs{session, markers};
  Watchdog watchdog{session, [this] { live.Adopt(); }};
  LivePolicy live{session, watchdog};
  MisusePolicy misuses{session};
};

struct ThreadLocals {
  ThreadState* state;
  Engine* owner;  // Of `state`; after a fork it is the parent's.
  bool in_engine;
};

inline ThreadLocals& Locals() noexcept {
  [[gnu::tls_model("initial-exec")]] static constinit thread_local ThreadLocals locals{};
  return locals;
}
KernelNames& Names();
// A forked child starts with none open.
Scopes& OpenScopes();
// Null before the first GPU call.
Engine* RunningEngine() noexcept;
// Null if the settings switch it off.
Engine* StartEngine();
ThreadState& ThisThread(Engine& engine);
// Switches everything off, with one warning.
void Fail(const char* why) noexcept;

// Runs our own code on the host's thread, leaving no trace. False if `work` failed, or could not
// start because a signal handler has interrupted our own code.
// Only work that makes no system call can do without `kUncancellable`.
template <bool kUncancellable = true, class Work>
bool Shielded(Work work) noexcept {
  ThreadLocals& locals = Locals();
  if (locals.in_engine) return false;
  locals.in_engine = true;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  const int saved_errno = errno;
  // Cancellation unwinds with the host's unwinder, which cannot run our cleanups.
  int cancel_state = 0;
  if (kUncancellable) pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  bool done = false;
  try {
    work();
    done = true;
  } catch (const std::exception& error) {
    Fail(error.what());
  }
  if (kUncancellable) pthread_setcancelstate(cancel_state, nullptr);
  errno = saved_errno;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  locals.in_engine = false;
  return done;
}

}  // namespace gpuguard::preload
