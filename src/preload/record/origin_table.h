#pragma once

#include <atomic>
#include <cstdint>

#include "log/heap.h"
#include "preload/record/autograd.h"
#include "preload/record/layer_table.h"
#include "preload/record/thread_state.h"

namespace gpuguard::preload {

// Adds to a Python stack what PyTorch is working for: the module, and in backward the forward op.
// Where the thread has been before, this takes no lock. Thread-safe.
//
// `site` and `modules` are the calling thread's; see stacks::PythonFingerprint.
class OriginTable {
 public:
  using Notify = LayerTable::Notify;

  OriginTable(log::HeapWriter& heap, const Notify& notify)
      : heap_(heap), notify_(notify), layers_(heap, notify) {}

  // Puts an origin in the place of the Python stack of `thread.event`, if there is more to say.
  void Complete(const PythonSite& site, uint64_t modules, ThreadState& thread) {
    if (site.stack != log::kNone || RunningNode() != AutogradNode::kNone ||
        thread.runs_autograd.value_or(false)) {
      CompleteUnderPython(site, modules, thread);
    }
  }
  void AddNode(AutogradNode node, const PythonSite& site, uint64_t modules, ThreadState& thread);

 private:
  void CompleteUnderPython(const PythonSite& site, uint64_t modules, ThreadState& thread);
  log::Ref ForwardOf(AutogradNode node) const;
  log::Ref InForward(log::Ref stack, uint64_t modules, ThreadState& thread);
  log::Ref InBackward(log::Ref stack, log::Ref forward, ThreadOrigins& thread);
  log::Ref Store(const log::OriginRecord& record);
  void NoteUnknownLayout();

  log::HeapWriter& heap_;
  const Notify notify_;
  LayerTable layers_;
  // The newest nodes: in each word, the rest of a node's identity and its origin. Made on first
  // use.
  std::atomic<uint64_t*> nodes_ = nullptr;
  std::atomic<bool> noted_layout_ = false;
};

}  // namespace gpuguard::preload
