#include "preload/policy/fence/captured_tensors.h"

#include <utility>

#include "base/status.h"

namespace gpuguard::preload {

void CapturedTensors::NoteAllocation(Address tensor) {
  const std::lock_guard lock(mutex_);
  tensors_.insert(tensor);
}

bool CapturedTensors::HoldsBack(Address block, bool by_pytorch_in_capture) {
  const std::lock_guard lock(mutex_);
  if (tensors_.erase(block) == 0 && !by_pytorch_in_capture) return false;
  held_.push_back(block);
  return true;
}

std::vector<Address> CapturedTensors::Follow(const Call& call, const log::Event& event) {
  const bool succeeded = event.status == kSuccess;
  if (event.op == Op::kCaptureBegin && succeeded) ++captures_;
  if (event.op != Op::kCaptureEnd && event.op != Op::kGraph && event.op != Op::kContextEnd)
    return {};
  const std::lock_guard lock(mutex_);
  // A capture ends even when that fails.
  if (event.op == Op::kCaptureEnd && captures_ != 0) --captures_;
  if (succeeded && (event.op == Op::kCaptureEnd || call.edit == GraphEdit::kInstantiate)) {
    graphs_.insert(event.address);
  } else if (call.edit == GraphEdit::kDestroy || call.edit == GraphEdit::kDestroyExec) {
    graphs_.erase(call.graph);
  } else if (succeeded && event.op == Op::kContextEnd) {
    // Their addresses may go to other blocks.
    held_.clear();
    tensors_.clear();
  }
  if (capturing() || !graphs_.empty()) return {};
  tensors_.clear();
  return std::exchange(held_, {});
}

}  // namespace gpuguard::preload
