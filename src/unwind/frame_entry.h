#pragma once

#include <cstdint>
#include <optional>

#include "unwind/module.h"

namespace gpuguard::unwind {

// What .eh_frame says about a function, or about one part of a function that is split in two.
struct FrameEntry {
  uintptr_t begin = 0;
  uintptr_t end = 0;
  uintptr_t personality = 0;  // 0 if an exception passes without running any code.
  uintptr_t lsda = 0;
};

std::optional<FrameEntry> ReadFrameEntry(const Module& module, uintptr_t address);
std::optional<FrameEntry> FindFrameEntry(const Module& module, uintptr_t pc);

}  // namespace gpuguard::unwind
