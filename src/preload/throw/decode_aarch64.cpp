#include "preload/throw/aarch64_word.h"
#include "preload/throw/decode.h"

namespace gpuguard::unwind {

Instruction Aarch64Decoder::Decode(std::span<const uint8_t> code) {
  constexpr size_t kLength = Aarch64Word::kLength;
  if (code.size() < kLength) return {};
  const Aarch64Word word(code);
  const auto relative = [&](Instruction::Kind kind, int low, int width) {
    return Instruction{kind, kLength, word.address() + word.SignedField(low, width) * kLength};
  };
  const Register source = registers_[word.Field(5, 5)];
  Register& destination = registers_[word.Field(0, 5)];

  if (word.Is(0xfc000000, 0x14000000)) return relative(Instruction::kJump, 0, 26);    // b
  if (word.Is(0xfc000000, 0x94000000)) return relative(Instruction::kCall, 0, 26);    // bl
  if (word.Is(0xff000000, 0x54000000)) return relative(Instruction::kBranch, 5, 19);  // b.cond
  if (word.Is(0x7e000000, 0x34000000)) return relative(Instruction::kBranch, 5, 19);  // cbz, cbnz
  if (word.Is(0x7e000000, 0x36000000)) return relative(Instruction::kBranch, 5, 14);  // tbz, tbnz
  // br, blr and ret, with or without pointer authentication.
  if (word.Is(0xfee00000, 0xd6000000)) return {Instruction::kJump, kLength, 0, source.loaded_from};
  if (word.Is(0xfee00000, 0xd6200000)) return {Instruction::kCall, kLength, 0, source.loaded_from};
  if (word.Is(0xfee00000, 0xd6400000)) return {Instruction::kReturn, kLength};
  // brk and udf.
  if (word.Is(0xffe00000, 0xd4200000) || word.Is(0xffff0000, 0))
    return {Instruction::kTrap, kLength};

  if (word.IsAdrp()) {
    destination = {.page = word.PageOfAdrp()};
  } else if (word.Is(0xffc00000, 0xf9400000) && source.page != 0) {  // ldr
    destination = {.loaded_from = source.page + word.Field(10, 12) * sizeof(uint64_t)};
    return {Instruction::kPlain, kLength, 0, destination.loaded_from};
  } else if (!word.Is(0xfffff01f, 0xd503201f)) {  // Anything but a hint may write this register.
    destination = {};
  }
  return {Instruction::kPlain, kLength};
}

}  // namespace gpuguard::unwind
