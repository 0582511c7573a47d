#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "preload/throw/module.h"

namespace gpuguard::unwind {

// Reads the variable-length fields of unwind and exception tables. A wrong table must not crash a
// host that would never have thrown, so it stays inside the segment where it starts.
class Reader {
 public:
  // The DW_EH_PE encoding of a field that is absent.
  static constexpr uint8_t kOmitted = 0xff;

  Reader(const Module& module, uintptr_t address)
      : module_(&module), address_(address), end_(address + module.DataAt(address).size()) {}

  uintptr_t address() const { return address_; }
  // False once a field had an encoding that no supported compiler emits, or lay out of bounds,
  // where all reads as zero.
  bool ok() const { return ok_; }

  template <class T>
  T Fixed() {
    T value{};
    if (end_ - address_ < sizeof value) ok_ = false;
    if (!ok_) return value;
    memcpy(&value, reinterpret_cast<const void*>(address_), sizeof value);
    address_ += sizeof value;
    return value;
  }

  uint8_t Byte() { return Fixed<uint8_t>(); }

  std::string_view Text() {
    const uintptr_t start = address_;
    while (Byte() != 0) {
    }
    return {reinterpret_cast<const char*>(start), ok_ ? address_ - start - 1 : 0};
  }

  uint64_t Uleb() {
    uint64_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
      const uint8_t byte = Byte();
      if (shift < 64) value |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return value;
    }
  }

  int64_t Sleb() {
    const uintptr_t start = address_;
    const uint64_t value = Uleb();
    const size_t bits = 7 * (address_ - start);
    if (bits == 0 || bits >= 64) return static_cast<int64_t>(value);
    return static_cast<int64_t>(value << (64 - bits)) >> (64 - bits);
  }

  // A DW_EH_PE-encoded field, without the adjustments that make it an address.
  uint64_t Number(uint8_t encoding) {
    switch (encoding & 0x0f) {
      case 0x01:
        return Uleb();
      case 0x02:
        return Fixed<uint16_t>();
      case 0x03:
        return Fixed<uint32_t>();
      case 0x09:
        return Sleb();
      case 0x0a:
        return Fixed<int16_t>();
      case 0x0b:
        return Fixed<int32_t>();
      case 0x00:
      case 0x04:
      case 0x0c:
        return Fixed<uint64_t>();
      default:
        ok_ = false;
        return 0;
    }
  }

  uintptr_t Pointer(uint8_t encoding) {
    constexpr uint8_t kBaseMask = 0x70;
    constexpr uint8_t kPcRelative = 0x10;
    constexpr uint8_t kIndirect = 0x80;
    const uintptr_t field = address_;
    uintptr_t value = Number(encoding);
    if ((encoding & kBaseMask) > kPcRelative) ok_ = false;
    if (value == 0 || !ok_) return 0;
    if ((encoding & kBaseMask) == kPcRelative) value += field;
    if ((encoding & kIndirect) == 0) return value;
    Reader slot(*module_, value);
    value = slot.Fixed<uintptr_t>();
    ok_ = slot.ok();
    return value;
  }

 private:
  const Module* module_;
  uintptr_t address_;
  uintptr_t end_;
  bool ok_ = true;
};

}  // namespace gpuguard::unwind
