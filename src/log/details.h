#pragma once

#include <cstdint>

namespace gpuguard::log {

// Where one of a kernel's arguments lies in the buffer that holds them all.
struct Parameter {
  uint32_t offset = 0;
  uint16_t size = 0;
  uint16_t is_pointer = 0;  // Only AMD's code objects say so.
};

}  // namespace gpuguard::log
