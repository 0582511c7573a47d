#include <cstring>

#include "unwind/decode.h"

namespace gpuguard::unwind {
namespace {

constexpr size_t kLength = 4;

uint32_t Field(uint32_t word, int low, int width) { return (word >> low) & ((1U << width) - 1); }

int64_t SignedField(uint32_t word, int low, int width) {
  return static_cast<int32_t>(word << (32 - low - width)) >> (32 - width);
}

}  // namespace

Instruction Aarch64Decoder::Decode(std::span<const uint8_t> code) {
  if (code.size() < kLength) return {};
  uint32_t word = 0;
  memcpy(&word, code.data(), kLength);
  const auto pc = reinterpret_cast<uintptr_t>(code.data());
  const auto is = [word](uint32_t mask, uint32_t value) { return (word & mask) == value; };
  const auto relative = [&](Instruction::Kind kind, int low, int width) {
    return Instruction{kind, kLength, pc + SignedField(word, low, width) * kLength};
  };
  const Register source = registers_[Field(word, 5, 5)];
  Register& destination = registers_[Field(word, 0, 5)];

  if (is(0xfc000000, 0x14000000)) return relative(Instruction::kJump, 0, 26);    // b
  if (is(0xfc000000, 0x94000000)) return relative(Instruction::kCall, 0, 26);    // bl
  if (is(0xff000000, 0x54000000)) return relative(Instruction::kBranch, 5, 19);  // b.cond
  if (is(0x7e000000, 0x34000000)) return relative(Instruction::kBranch, 5, 19);  // cbz, cbnz
  if (is(0x7e000000, 0x36000000)) return relative(Instruction::kBranch, 5, 14);  // tbz, tbnz
  // br, blr and ret, with or without pointer authentication.
  if (is(0xfee00000, 0xd6000000)) return {Instruction::kJump, kLength, 0, source.loaded_from};
  if (is(0xfee00000, 0xd6200000)) return {Instruction::kCall, kLength, 0, source.loaded_from};
  if (is(0xfee00000, 0xd6400000)) return {Instruction::kReturn, kLength};
  // brk and udf.
  if (is(0xffe00000, 0xd4200000) || is(0xffff0000, 0)) return {Instruction::kTrap, kLength};

  if (is(0x9f000000, 0x90000000)) {  // adrp
    const int64_t pages = SignedField(word, 5, 19) * 4 + Field(word, 29, 2);
    destination = {.page = (pc & ~uintptr_t{0xfff}) + pages * 0x1000};
  } else if (is(0xffc00000, 0xf9400000) && source.page != 0) {  // ldr
    destination = {.loaded_from = source.page + Field(word, 10, 12) * sizeof(uint64_t)};
    return {Instruction::kPlain, kLength, 0, destination.loaded_from};
  } else if (!is(0xfffff01f, 0xd503201f)) {  // Anything but a hint may write this register.
    destination = {};
  }
  return {Instruction::kPlain, kLength};
}

}  // namespace gpuguard::unwind
