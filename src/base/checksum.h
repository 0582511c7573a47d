#pragma once

#include <cstdint>
#include <span>

namespace gpuguard {

// FNV-1a. Logs hold its results, so unlike std::hash it must be the same in every build.
class Checksum {
 public:
  template <class T>
  Checksum& AddAll(std::span<const T> values) {
    for (const std::byte byte : std::as_bytes(values)) {
      state_ = (state_ ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
    }
    return *this;
  }

  template <class T>
  Checksum& Add(const T& value) {
    return AddAll(std::span(&value, 1));
  }

  // Never 0, which stands for none.
  uint64_t value() const { return state_ != 0 ? state_ : 1; }

 private:
  uint64_t state_ = 0xcbf29ce484222325;
};

}  // namespace gpuguard
