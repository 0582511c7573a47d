#pragma once

#include <array>
#include <atomic>
#include <string_view>

#include "model/call.h"

// All that the hooks need of the engine. Nothing here changes errno, and only OnOutOfMemory throws.
namespace gpuguard::preload {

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
  int status = 0;              // If set, the call is not made, and this is its result.
  uint64_t size = 0;           // If set, the bytes or else the rows to allocate.
  bool skip = false;           // The call is not made, and succeeds.
  bool reads_refusal = false;  // An invalid value as its result stands for out-of-memory.
};

// False if the call is not to be recorded, such as one beneath another; Leave is then not called.
bool Enter(const Call& call, Change& change) noexcept;
enum class Next { kReturn, kRepeat, kOutOfMemory };
Next Leave(const Call& call, int status) noexcept;

struct Attempt {
  int number = 1;
  bool told = true;  // False where the vendor reports its failure as a success.
  // How to repeat a driver's allocation once the static runtime that made it has returned.
  int (*hook)(Address, Address, Address, Address, Address) = nullptr;
  std::array<Address, 5> arguments{};
};

// Calls the program's handler, and returns true for another attempt, or throws by the rule. The
// host's exception crosses the caller's frame, which must have no cleanup and not be noexcept.
bool OnOutOfMemory(const Call& call, const Attempt& attempt);

// Around a call that fetches a kernel's handle. That is no event, but lazy loading can make it wait
// for running kernels. LeaveKernelLoad is called only after true.
bool EnterKernelLoad(const Call& call) noexcept;
void LeaveKernelLoad() noexcept;

// For a successful call that is not recorded: kernel names, sharing and the size of a GPU.
void Observe(const Call& call) noexcept;
// After the call that PyTorch makes as it starts a backward pass, and for every other op too.
void AfterBackwardHint(uintptr_t frame) noexcept;

// For a call that is recorded only if it fails, after it has returned.
void AfterQuietCall(const Call& call, int status) noexcept;
// The program has asked for the name or the text of an error.
void AfterErrorText(int status) noexcept;

// Says in the report what cannot be seen. If that could be a launch, no verdict is certain.
void NoteBlindSpot(Vendor vendor, bool hides_launches, std::string_view text) noexcept;
bool MayMissLaunches(Vendor vendor) noexcept;

}  // namespace gpuguard::preload
