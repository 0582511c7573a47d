#pragma once

#include <cstdint>

#include "log/format.h"

// What the log keeps of PyTorch's tensors at an allocation failure. The live ones are among the
// allocations, and their sums among the accounts; the freed ones have a ring of their own.
namespace gpuguard::log {

// What PyTorch's allocator has taken from the driver on one GPU, and what has become of it.
struct TensorCache {
  uint64_t reserved = 0;
  uint64_t allocated = 0;
  uint64_t tensors = 0;
  // The unused parts of segments that hold a tensor, and so cannot go back to the driver.
  uint64_t fragmented = kUnknown;

  static constexpr uint64_t kUnknown = UINT64_MAX;
  uint64_t unused() const { return reserved > allocated ? reserved - allocated : 0; }
};

// How things stood at the allocation failure that has the same slot in its own section.
struct TensorShortage {
  uint64_t sequence = 0;   // Of the call that failed.
  uint64_t requested = 0;  // If PyTorch raised OutOfMemoryError: the tensor's size.
  uint64_t launches = 0;   // Of the process, until then.
  TensorCache cache;
  uint64_t holders = 0;  // So many were put in their section.
};

// A model has too many stacks for the few holders in an Oom. These lie in a ring.
struct ListedHolder {
  uint64_t sequence = 0;  // Of the call that failed.
  Holder holder;
};

static_assert(sizeof(TensorShortage) == 64 && sizeof(ListedHolder) == 40);

}  // namespace gpuguard::log
