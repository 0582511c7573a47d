#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

// Decodes as much of an instruction as it takes to follow a pointer through registers and memory.
namespace gpuguard::unwind {

// As the instruction set numbers them. Each half of an x86 vector register has a number too.
using Register = uint8_t;
inline constexpr Register kScratch = 62;
inline constexpr Register kNoRegister = 63;
inline constexpr size_t kRegisters = 64;

constexpr uint64_t Bit(Register number) { return uint64_t{1} << number; }

// One movement of 64 bits. Its operand is `base + index * scale + offset`.
struct Step {
  enum Kind {
    kSet,     // `value` becomes the operand.
    kSetLow,  // `value` becomes its lower half, which is worth following only for a constant.
    kLoad,    // `value` is read from that address.
    kStore,   // `value` is written there; with kNoRegister, something unknown is.
    kTest,    // `value` is compared with something.
    kGo,      // `value` is where a call or a jump leads.
  };

  Kind kind = kSet;
  Register value = kNoRegister;
  Register base = kNoRegister;
  Register index = kNoRegister;
  int64_t offset = 0;
  uint8_t scale = 0;  // 0 if the index counts in some other way.
};

struct Effects {
  void Add(Step step) { steps[count++] = step; }

  uint64_t may_read = 0;    // All of them, for an instruction that is not known.
  uint64_t overwrites = 0;  // Surely, and whole.
  uint64_t changes = 0;     // In ways that the steps do not describe.
  std::array<Step, 4> steps{};
  size_t count = 0;
};

// Each takes the instruction at the start of `code`, which must be where it runs.
Effects X86Effects(std::span<const uint8_t> code);
Effects Aarch64Effects(std::span<const uint8_t> code);

// The calling convention.
struct SavedRegister {
  Register number;
  int dwarf_number;
};

#if defined(__x86_64__)
inline Effects NativeEffects(std::span<const uint8_t> code) { return X86Effects(code); }
inline constexpr Register kResultRegister = 0;
inline constexpr Register kStackPointer = 4;
inline constexpr bool kResultIsFirstArgument = false;
inline constexpr size_t kPushedByCall = 8;
inline constexpr SavedRegister kCalleeSaved[] = {{3, 3},   {5, 6},   {12, 12},
                                                 {13, 13}, {14, 14}, {15, 15}};
#elif defined(__aarch64__)
inline Effects NativeEffects(std::span<const uint8_t> code) { return Aarch64Effects(code); }
inline constexpr Register kResultRegister = 0;
inline constexpr Register kStackPointer = 31;
inline constexpr bool kResultIsFirstArgument = true;
inline constexpr size_t kPushedByCall = 0;
inline constexpr SavedRegister kCalleeSaved[] = {{19, 19}, {20, 20}, {21, 21}, {22, 22},
                                                 {23, 23}, {24, 24}, {25, 25}, {26, 26},
                                                 {27, 27}, {28, 28}, {29, 29}};
#endif

}  // namespace gpuguard::unwind
