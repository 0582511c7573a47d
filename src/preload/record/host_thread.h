#pragma once

#include <pthread.h>

#include <atomic>
#include <cerrno>
#include <exception>

#include "model/call.h"

// Running our code on one of the host's threads, and what that thread keeps outside the heap.
namespace gpuguard::preload {

struct Engine;
struct ThreadState;

enum class Switch : uint8_t { kUnread, kOn, kOff };
[[gnu::visibility("hidden")]] inline constinit std::atomic<Switch> main_switch = Switch::kUnread;
bool ReadSwitch() noexcept;

// False if GPUGUARD=0, or the engine has failed: hooks then stay out of the way.
inline bool IsEnabled() noexcept {
  const Switch now = main_switch;
  return now == Switch::kUnread ? ReadSwitch() : now == Switch::kOn;
}

// True while this thread has left no error in a runtime, and its calls are not being traced. A look
// at the last error that finds none is then no event.
inline bool& ExpectsNoError() noexcept {
  [[gnu::tls_model("initial-exec")]] static constinit thread_local bool expects_none = false;
  return expects_none;
}

// The place on the stack of this thread's hook that is waiting for the vendor, or 0.
inline uintptr_t& OpenFrame() noexcept {
  [[gnu::tls_model("initial-exec")]] static constinit thread_local uintptr_t frame = 0;
  return frame;
}

// A runtime call and the driver calls beneath it are one event. The mark is a place on the stack
// and not a count, so that it heals if the vendor's call is left by an exception or a longjmp.
inline bool IsNested(uintptr_t frame) noexcept {
  constexpr uintptr_t kDeepestVendorCall = uintptr_t{8} << 20;
  const uintptr_t open = OpenFrame();
  return frame < open && open - frame < kDeepestVendorCall;
}

// True while the driver's allocations beneath this thread's runtime call are to fail.
inline bool& FailsBeneath() noexcept {
  [[gnu::tls_model("initial-exec")]] static constinit thread_local bool fails = false;
  return fails;
}

// How a call is to differ from what the program asked for.
struct Change {
  int status = 0;     // If set, the call is not made, and this is its result.
  uint64_t size = 0;  // If set, the bytes or else the rows to allocate.
  bool skip = false;  // The call is not made, and succeeds.
  // If set, these take the place of a host callback and its argument.
  Address callback = 0;
  Address callback_data = 0;
  bool reads_refusal = false;  // An invalid value as its result stands for out-of-memory.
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
// Switches everything off, with one warning.
void Fail(const char* why) noexcept;

// Cancellation unwinds with the host's unwinder, which cannot run our cleanups.
class NoCancellation {
 public:
  NoCancellation() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state_); }
  ~NoCancellation() { pthread_setcancelstate(state_, nullptr); }
  NoCancellation(const NoCancellation&) = delete;
  NoCancellation& operator=(const NoCancellation&) = delete;

 private:
  int state_ = 0;
};

// Runs our own code on the host's thread, leaving no trace. False if `work` failed, or could not
// start because a signal handler has interrupted our own code. `work` must hold a NoCancellation
// around any system call.
template <class Work>
[[gnu::always_inline]] inline bool ShieldedButCancellable(Work work) noexcept {
  ThreadLocals& locals = Locals();
  if (locals.in_engine) return false;
  locals.in_engine = true;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  const int saved_errno = errno;
  bool done = false;
  try {
    work();
    done = true;
  } catch (const std::exception& error) {
    Fail(error.what());
  }
  errno = saved_errno;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  locals.in_engine = false;
  return done;
}

template <class Work>
bool Shielded(Work work) noexcept {
  return ShieldedButCancellable([&work] {
    const NoCancellation no_cancellation;
    work();
  });
}

}  // namespace gpuguard::preload
