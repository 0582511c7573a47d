#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "log/heap.h"
#include "preload/record/autograd.h"
#include "preload/record/thread_state.h"
#include "preload/stacks/module_names.h"

namespace gpuguard::preload {

// Adds to a Python stack what PyTorch is working for: the module, and in backward the forward op.
// Where the thread has been before, this takes no lock. Thread-safe.
//
// `site` and `modules` are the calling thread's; see stacks::PythonFingerprint.
class OriginTable {
 public:
  using Notify = std::function<void(std::string_view)>;

  OriginTable(log::HeapWriter& heap, Notify notify) : heap_(heap), notify_(std::move(notify)) {}

  // Puts an origin in the place of the Python stack of `thread.event`, if there is more to say.
  void Complete(const PythonSite& site, uint64_t modules, ThreadState& thread) {
    if (site.stack != log::kNone || RunningNode() != AutogradNode::kNone ||
        thread.runs_autograd.value_or(false)) {
      CompleteUnderPython(site, modules, thread);
    }
  }
  void AddNode(AutogradNode node, const PythonSite& site, uint64_t modules, ThreadState& thread);
  // A new module may have the address, the type and the callers of a dead one.
  void ForgetNames() {
    if (named_ && named_.exchange(false)) ++renamings_;
  }

 private:
  using LayerNames = ThreadOrigins::Layer;

  void CompleteUnderPython(const PythonSite& site, uint64_t modules, ThreadState& thread);
  log::Ref ForwardOf(AutogradNode node) const;
  log::Ref InForward(log::Ref stack, uint64_t modules, ThreadOrigins& thread);
  log::Ref InBackward(log::Ref stack, log::Ref forward, ThreadOrigins& thread);
  log::Ref Store(const log::OriginRecord& record);
  void Enter(uint64_t modules, ThreadOrigins& thread);
  std::optional<LayerNames> NameLayer(uint64_t modules);
  void NoteUnknownLayout();

  log::HeapWriter& heap_;
  const Notify notify_;
  // The newest nodes: in each word, the rest of a node's identity and its origin. Made on first
  // use.
  std::atomic<uint64_t*> nodes_ = nullptr;
  // How often the names that threads remember have been put in doubt.
  std::atomic<uint64_t> renamings_ = 0;
  std::atomic<bool> named_ = false;  // Since ForgetNames.
  std::atomic<bool> noted_layout_ = false;

  std::mutex mutex_;
  stacks::ModuleNames names_;
  std::unordered_map<uint64_t, LayerNames> layers_;
  uint32_t collections_ = 0;
  uint64_t first_read_ns_ = 0;
  bool renamed_ = false;  // A module has been found under another name than before.
  bool unreadable_ = false;
};

}  // namespace gpuguard::preload
