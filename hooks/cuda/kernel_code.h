#pragma once

#include <optional>

#include "model/call.h"
#include "preload/record/gpu_report.h"

// Where each kernel's code lies on the GPU. No documented call says so, but a CUfunction holds it.
namespace gpuguard::hooks {

// Nothing can be asked about a function after a fault, so it is noted when it is first launched.
// `module` is 0 if it is not known.
void NoteFunction(Address function, Address module, int device, preload::KernelCode kernel);
// Both also forget the functions that may be meant, as those of no known module or device.
void ForgetFunctionsOf(Address module);
void ForgetFunctionsOn(int device);

// Nothing unless exactly one kernel that was noted holds `pc`.
std::optional<preload::KernelCode> KernelAt(uint64_t pc);

}  // namespace gpuguard::hooks
