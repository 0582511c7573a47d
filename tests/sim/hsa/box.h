#pragma once

#include <cstddef>
#include <cstdint>

namespace gpuguard::sim::hsa {

// One end of a copy in up to three dimensions. All measures are in bytes.
struct Surface {
  uintptr_t address = 0;
  size_t row_pitch = 0;
  size_t slice_pitch = 0;
  int device = 0;  // Through whose mappings it is reached.
};

struct Box {
  size_t width = 0;
  size_t rows = 1;
  size_t slices = 1;
};

// False after a memory fault.
bool CopyBox(const Surface& to, const Surface& from, const Box& box);

}  // namespace gpuguard::sim::hsa
