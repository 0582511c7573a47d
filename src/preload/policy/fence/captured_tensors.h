#pragma once

#include <atomic>
#include <mutex>
#include <set>
#include <vector>

#include "model/call.h"

namespace gpuguard::preload {

// With its cache off, PyTorch frees tensors that a graph still uses. This stands in for the graph's
// private pool: it holds those back for as long as any graph exists.
class CapturedTensors {
 public:
  bool capturing() const { return captures_ != 0; }

  void NoteAllocation(Address tensor);
  // Whether the free must wait. Follow then gives the block back later.
  bool HoldsBack(Address block, bool by_pytorch_in_capture);
  // Takes every call that has returned, and gives the blocks that are now to be freed.
  std::vector<Address> Follow(const Call& call, const log::Event& event);

 private:
  std::atomic<int> captures_ = 0;
  std::mutex mutex_;
  std::set<Address> graphs_;   // Executable ones too.
  std::set<Address> tensors_;  // Those that were made in a capture, and are not freed yet.
  std::vector<Address> held_;
};

}  // namespace gpuguard::preload
