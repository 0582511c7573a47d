#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace gpuguard::unwind {

// The parts of an x86-64 instruction.
struct X86Fields {
  static constexpr int kAbsent = -1;

  size_t length = 0;
  int map = 0;  // The table of opcodes: 0 for those of one byte.
  uint8_t opcode = 0;
  bool vex = false;            // Or EVEX. Registers from 8 on are then numbered as those from 0.
  bool short_operand = false;  // The prefix 66.
  bool wide_operand = false;
  uint8_t repeat = 0;       // The prefix f2 or f3.
  bool segment = false;     // fs or gs, which hold thread-local data.
  int opcode_register = 0;  // For opcodes whose low bits name one.

  // From ModRM. With `rm` absent, the operand is in memory.
  bool has_modrm = false;
  int extension = 0;  // The middle field, which some opcodes use as a part of themselves.
  int reg = kAbsent;
  int rm = kAbsent;
  int base = kAbsent;
  int index = kAbsent;
  int scale = 1;
  bool rip_relative = false;
  int64_t displacement = 0;
  int64_t immediate = 0;
};

// Nothing if it is invalid, or cut short.
std::optional<X86Fields> ParseX86(std::span<const uint8_t> code);

}  // namespace gpuguard::unwind
