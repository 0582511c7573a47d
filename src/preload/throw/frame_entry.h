#pragma once

#include <cstdint>
#include <optional>

#include "preload/throw/module.h"

namespace gpuguard::unwind {

// What .eh_frame says about a function, or about one part of a function that is split in two.
struct FrameEntry {
  struct Program {
    uintptr_t begin = 0;
    uintptr_t end = 0;
  };

  uintptr_t begin = 0;
  uintptr_t end = 0;
  uintptr_t personality = 0;  // 0 if an exception passes without running any code.
  uintptr_t lsda = 0;

  // The call frame instructions: those that it shares with others, and then its own.
  Program common_program{};
  Program program{};
  uint64_t code_alignment = 0;
  int64_t data_alignment = 0;
  bool is_signal = false;
};

std::optional<FrameEntry> ReadFrameEntry(const Module& module, uintptr_t address);
std::optional<FrameEntry> FindFrameEntry(const Module& module, uintptr_t pc);

}  // namespace gpuguard::unwind
