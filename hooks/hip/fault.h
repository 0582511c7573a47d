#pragma once

#include <atomic>

#include "model/call.h"

// What becomes of HIP after ROCm has reported a fault: its abort, or GPUGUARD_HIP_FAULT=error.
namespace gpuguard::hooks {

// Asks HIP for its version and where its GPUs are, which cannot be done safely during a fault. It
// makes HIP calls, which before ROCm 7 clear the last error.
void LearnAboutHip(const void* hip_function);
// Some library other than HIP runs work on a GPU.
void NoteForeignQueue() noexcept;

// Prints the verdict. `pci` is the GPU's domain, and its bus, device and function in the low 16
// bits. True if ROCm must not be left to abort.
bool HandleAlarm(log::Alarm alarm, uint64_t pci) noexcept;

// The error that every call must return, or 0.
[[gnu::visibility("hidden")]] inline constinit std::atomic<int> sticky_hip_error = 0;
inline int StickyHipError() noexcept { return sticky_hip_error; }

template <class... Args>
int SubmitToHip(const Call& /*call*/, int (*real)(Args...), Args... args) {
  return real(args...);
}
// These two have the forms of hipLaunchHostFunc and hipStreamAddCallback. Ending the waits makes
// HIP run what is queued on the host, as if the work before it had succeeded.
int SubmitToHip(const Call& call, int (*real)(Address, Address, Address), Address stream,
                Address function, Address data);
int SubmitToHip(const Call& call, int (*real)(Address, Address, Address, unsigned), Address stream,
                Address function, Address data, unsigned flags);

// A wait that was ended for a fault looks like a success to HIP.
template <class... Args>
int CallHip(const Call& call, int (*real)(Args...), Args... args) {
  if (const int before = StickyHipError()) return before;
  const int status = SubmitToHip(call, real, args...);
  const int after = StickyHipError();
  return after != 0 ? after : status;
}

}  // namespace gpuguard::hooks
