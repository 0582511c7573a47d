#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace gpuguard::unwind {

// One aarch64 instruction, where it runs.
class Aarch64Word {
 public:
  static constexpr size_t kLength = 4;

  // `code` must hold a whole one.
  explicit Aarch64Word(std::span<const uint8_t> code)
      : address_(reinterpret_cast<uintptr_t>(code.data())) {
    std::memcpy(&bits_, code.data(), kLength);
  }

  uintptr_t address() const { return address_; }
  bool Is(uint32_t mask, uint32_t value) const { return (bits_ & mask) == value; }
  uint32_t Field(int low, int width) const { return (bits_ >> low) & ((1U << width) - 1); }
  int64_t SignedField(int low, int width) const {
    return static_cast<int32_t>(bits_ << (32 - low - width)) >> (32 - width);
  }

  bool IsAdrp() const { return Is(0x9f000000, 0x90000000); }
  uintptr_t PageOfAdrp() const {
    return (address_ & ~uintptr_t{0xfff}) + (SignedField(5, 19) * 4 + Field(29, 2)) * 0x1000;
  }

 private:
  uintptr_t address_;
  uint32_t bits_ = 0;
};

}  // namespace gpuguard::unwind
