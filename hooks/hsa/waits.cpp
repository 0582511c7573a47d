#include "hooks/hsa/waits.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <ctime>
#include <mutex>
#include <unordered_set>

#include "base/thread.h"
#include "hooks/hsa/abi.h"
#include "hooks/library.h"
#include "preload/engine/engine.h"
#include "preload/engine/process.h"

namespace gpuguard::hooks {
namespace {

using Handles = std::unordered_set<Address>;

struct Books {
  int users = 0;
  Handles signals;
  Handles queues;  // Those that still run.
};

struct Functions {
  int64_t (*load)(Address signal);
  void (*store)(Address signal, int64_t value);
  int (*inactivate)(Address queue);
  uint64_t (*write_index)(Address queue);
};

// Held across HSA calls only after a fault, so that no signal or queue is destroyed meanwhile.
constinit std::mutex mutex;
constinit Books* books = nullptr;
constinit const void* runtime = nullptr;
constinit Functions functions{};
constinit bool prepared = false;
constinit std::atomic<bool> incomplete = false;
constinit std::atomic<bool> ended = false;
constinit std::atomic<bool> stopped = false;

// HIP may start before the first recorded call, which is when the settings are read.
bool MayBeNeeded() {
  const preload::Engine* engine = preload::RunningEngine();
  return engine != nullptr ? engine->session.settings.hip_fault == HipFault::kError
                           : preload::IsEnabled();
}

template <class Change>
void Keep(Change change) noexcept {
  // In a forked child, a thread that is gone may hold the lock.
  static constinit std::atomic<pid_t> keeper = 0;
  if (!MayBeNeeded()) return;
  if (pid_t first = 0; !keeper.compare_exchange_strong(first, getpid()) && first != getpid()) {
    incomplete = true;
    return;
  }
  const int saved_errno = errno;
  try {
    const std::lock_guard lock(mutex);
    if (books == nullptr) books = new Books;
    change(*books);
  } catch (const std::exception&) {
    incomplete = true;
  }
  errno = saved_errno;
}

void Sweep() {
  const std::lock_guard lock(mutex);
  // Stop the queues first, or completing the signals would start work that depends on the fault.
  for (const Address queue : books->queues) functions.inactivate(queue);
  books->queues.clear();
  stopped = true;
  for (const Address signal : books->signals) {
    if (functions.load(signal) > 0) functions.store(signal, 0);
  }
}

// HIP goes on submitting work, if only to wait for it at exit, so once is not enough.
void* SweepForEver(void* /*unused*/) {
  constexpr timespec kPause{0, 2'000'000};
  for (;; nanosleep(&kPause, nullptr)) {
    if (ended) Sweep();
  }
}

bool StartSweeper() {
  const auto thread = StartThread(SweepForEver, nullptr);
  if (thread) pthread_detach(*thread);
  return thread.has_value();
}

}  // namespace

void NoteRuntimeStarted(const void* hsa_function) noexcept {
  Keep([=](Books& kept) {
    if (kept.users++ != 0 && runtime != hsa_function) incomplete = true;
    runtime = hsa_function;
  });
}

void NoteRuntimeStopping() noexcept {
  Keep([](Books& kept) {
    if (kept.users > 0 && --kept.users == 0) kept = {};
  });
}

void NoteSignal(Address signal, int64_t first_value) noexcept {
  // HIP makes its completion signals at 0. One of the others is the doorbell of the thread that
  // serves printf and assert: at 0 that thread ends, and HIP then waits for it for ever at exit.
  if (first_value != 0) return;
  Keep([=](Books& kept) { kept.signals.insert(signal); });
}

void ForgetSignal(Address signal) noexcept {
  Keep([=](Books& kept) { kept.signals.erase(signal); });
}

void NoteQueue(Address queue) noexcept {
  Keep([=](Books& kept) { kept.queues.insert(queue); });
}

void ForgetQueue(Address queue) noexcept {
  Keep([=](Books& kept) { kept.queues.erase(queue); });
}

bool PrepareToEndWaits() noexcept {
  if (incomplete && !ended) return false;
  std::unique_lock lock(mutex);
  if (prepared) return true;
  if (books == nullptr || books->queues.empty()) return false;
  const void* anchor = runtime;
  lock.unlock();
  Functions found{};
  BindBeside(anchor, "hsa_signal_load_relaxed", found.load);
  BindBeside(anchor, "hsa_signal_store_screlease", found.store);
  BindBeside(anchor, "hsa_queue_inactivate", found.inactivate);
  BindBeside(anchor, "hsa_queue_load_write_index_relaxed", found.write_index);
  if (found.load == nullptr || found.store == nullptr || found.inactivate == nullptr ||
      found.write_index == nullptr) {
    return false;
  }
  lock.lock();
  if (!prepared) {
    functions = found;
    prepared = StartSweeper();
  }
  return prepared;
}

void EndWaits() noexcept { ended = true; }

uint64_t ReadIndexFor(Address queue, uint64_t real) noexcept {
  if (!stopped) return real;
  // Each waiting thread has taken its slot already, and subtracts this from it without a sign.
  const uint64_t written = functions.write_index(queue);
  const uint64_t half = reinterpret_cast<const hsa::Queue*>(queue)->size / 2;
  return std::max(real, written - std::min(written, half));
}

}  // namespace gpuguard::hooks
