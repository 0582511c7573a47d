#pragma once

#include <atomic>
#include <exception>

#include "preload/engine/live.h"
#include "preload/engine/scopes.h"
#include "preload/policy/checks/checks.h"
#include "preload/policy/fence/fence.h"
#include "preload/policy/graphs/graphs.h"
#include "preload/policy/hang/watchdog.h"
#include "preload/policy/markers/markers.h"
#include "preload/policy/misuse/misuse.h"
#include "preload/policy/oom/ignored_failures.h"
#include "preload/policy/oom/tensor_failures.h"
#include "preload/policy/races/races.h"
#include "preload/policy/sync/sync.h"
#include "preload/record/host_thread.h"
#include "preload/record/kernel_names.h"
#include "preload/record/session.h"
#include "preload/record/thread_state.h"

// The life of the engine in a process: start, threads, fork, failure and exit.
namespace gpuguard::preload {

void CheckAtExit(int status, void* argument);

struct Engine {
  Engine(Settings settings, KernelNames& names, uint64_t loaded_ns)
      : session(std::move(settings), names, loaded_ns), sync(session) {}

  Session session;
  SyncPolicy sync;
  Violations violations{session};
  CheckPolicy checks{session, sync, violations, CheckAtExit};
  FencePolicy fence{session, sync};
  IgnoredFailures ignored{session, violations};
  TensorFailures tensor_failures{session};
  MarkerPolicy markers{session};
  GraphPolicy graphs{session, std::bind_front(&MarkerPolicy::Pin, &markers)};
  Watchdog watchdog{session, [this] { live.Adopt(); }};
  LivePolicy live{session, watchdog};
  MisusePolicy misuses{session};
  RacePolicy races{session, violations};
};

KernelNames& Names();
// A forked child starts with none open.
Scopes& OpenScopes();
// Null before the first GPU call.
Engine* RunningEngine() noexcept;
// Null if the settings switch it off.
Engine* StartEngine();
ThreadState& ThisThread(Engine& engine);
// Prints the failed allocations that might still have been retried, and if the program is
// `exiting` the errors that it might still have read. Waits for the callbacks on all findings.
// Only Python knows before its end whether it `dies_of_oom`, an exception of PyTorch's.
void SettleFindings(bool exiting, bool dies_of_oom);
}  // namespace gpuguard::preload
