#pragma once

#include <cstdint>

namespace gpuguard::stacks {

// A hash of two words.
inline uint64_t Mix(uint64_t left, uint64_t right) {
  const __uint128_t product = __uint128_t{left ^ 0x9e3779b97f4a7c15} * (right ^ 0xd1b54a32d192ed03);
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
}

}  // namespace gpuguard::stacks
