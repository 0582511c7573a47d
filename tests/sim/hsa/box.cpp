#include "tests/sim/hsa/box.h"

#include <cstring>

#include "tests/sim/hsa/faults.h"
#include "tests/sim/hsa/pinning.h"

namespace gpuguard::sim::hsa {

bool CopyBox(const Surface& to, const Surface& from, const Box& box) {
  const uintptr_t origin = ToHostAddress(from.address);
  const uintptr_t destination = ToHostAddress(to.address);
  for (size_t slice = 0; slice < box.slices; ++slice) {
    for (size_t row = 0; row < box.rows; ++row) {
      const uintptr_t source = origin + slice * from.slice_pitch + row * from.row_pitch;
      const uintptr_t target = destination + slice * to.slice_pitch + row * to.row_pitch;
      if (!CheckAccess(from.device, source, box.width)) return false;
      if (!CheckAccess(to.device, target, box.width)) return false;
      std::memmove(reinterpret_cast<void*>(target), reinterpret_cast<void*>(source), box.width);
    }
  }
  return true;
}

}  // namespace gpuguard::sim::hsa
