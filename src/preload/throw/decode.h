#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

// Decodes as much of an instruction as it takes to follow the flow of control.
namespace gpuguard::unwind {

struct Instruction {
  enum Kind {
    kUnknown,  // Not decoded, so nothing after it can be.
    kPlain,
    kCall,
    kJump,
    kBranch,  // A conditional jump.
    kReturn,
    kTrap,
  };

  Kind kind = kUnknown;
  size_t length = 0;
  // Where control goes: to `target`, or to the address stored at `slot`. Both are 0 if it is
  // computed. A plain instruction has a slot if it loads from one, for a call that may come later.
  uintptr_t target = 0;
  uintptr_t slot = 0;
};

// Each decoder takes the instruction at the start of `code`, which must be where it runs, and is
// fed one straight run of instructions.
class X86Decoder {
 public:
  static Instruction Decode(std::span<const uint8_t> code);
};

class Aarch64Decoder {
 public:
  Instruction Decode(std::span<const uint8_t> code);

 private:
  // A call through a slot takes three instructions: adrp, ldr, and br or blr.
  struct Register {
    uintptr_t page = 0;
    uintptr_t loaded_from = 0;
  };

  std::array<Register, 32> registers_{};
};

#if defined(__x86_64__)
using NativeDecoder = X86Decoder;
#elif defined(__aarch64__)
using NativeDecoder = Aarch64Decoder;
#else
#error "gpuguard supports x86-64 and aarch64"
#endif

}  // namespace gpuguard::unwind
