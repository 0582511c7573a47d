#pragma once

#include <span>

#include "log/heap_view.h"
#include "log/tensors.h"

namespace gpuguard {

// Sets `cache.fragmented` by the live blocks and tensors of a log, unless they do not add up to the
// other figures, as when the log had no room for some.
void MeasureFragmentation(log::TensorCache& cache, Vendor vendor, int device,
                          std::span<const log::Allocation> live, const log::HeapView& heap);

}  // namespace gpuguard
