#pragma once

#include <atomic>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "callsite/native.h"
#include "guard/call.h"
#include "guard/thread_state.h"
#include "log/heap.h"

namespace gpuguard::guard {

// Captures the calling thread's stacks, and stores each distinct one once. Thread-safe.
class SiteTable {
 public:
  explicit SiteTable(log::HeapWriter& heap) : heap_(heap) {}

  // Sets the site of `thread.event`, and `thread.frames`.
  void Capture(const Call& call, ThreadState& thread);
  // Notes whether this thread is about to hand work to PyTorch's autograd thread.
  void WatchForBackward(ThreadState& thread) { CapturePython(thread); }

 private:
  struct PythonSite {
    log::Ref stack = log::kNone;
    bool in_backward = false;
  };
  struct KnownModule {
    callsite::LoadedModule loaded;
    log::Ref record;
  };

  log::Ref CaptureNative(std::span<const uintptr_t> frames);
  log::Ref CapturePython(const ThreadState& thread);
  log::NativeRecord Locate(uintptr_t address, log::Ref outer);
  PythonSite StorePython();

  log::HeapWriter& heap_;
  // Never held while the loader's lock is taken: its holder may be calling a hook.
  std::mutex mutex_;
  uint64_t unloads_ = 0;
  std::vector<KnownModule> modules_;
  std::unordered_map<uint64_t, log::Ref> native_;
  std::unordered_map<uint64_t, PythonSite> python_;
  std::atomic<log::Ref> backward_ = log::kNone;
};

}  // namespace gpuguard::guard
