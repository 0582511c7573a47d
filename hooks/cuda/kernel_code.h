#pragma once

#include <optional>

#include "model/call.h"
#include "preload/record/gpu_report.h"

// Where each kernel's code lies on the GPU. No documented call says so, but a CUfunction holds it.
namespace gpuguard::hooks {

// Nothing can be asked about a function after a fault, so it is noted when it is first launched.
void NoteFunction(Address function, preload::KernelCode kernel);

// Nothing unless exactly one kernel that was noted holds `pc`.
std::optional<preload::KernelCode> KernelAt(uint64_t pc);

}  // namespace gpuguard::hooks
