#pragma once

#include <array>
#include <string_view>

#include "model/call.h"
#include "preload/record/blind_spots.h"
#include "preload/record/host_thread.h"

// All that the hooks need of the engine. Nothing here changes errno, and only OnOutOfMemory throws.
namespace gpuguard::preload {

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
// The vendor's text for an error; after a fault with that error, followed by the verdict in brief.
const char* WithVerdict(Vendor vendor, int status, const char* text) noexcept;

// ROCm has reported a fault on a thread of its own, and waits for us before it aborts.
void OnAlarm(const log::Alarm& alarm, int status, int device) noexcept;

}  // namespace gpuguard::preload
