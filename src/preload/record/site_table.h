#pragma once

#include <atomic>
#include <mutex>
#include <set>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "log/heap.h"
#include "model/call.h"
#include "preload/record/origin_table.h"
#include "preload/record/thread_state.h"
#include "preload/stacks/native.h"
#include "preload/stacks/notebook.h"
#include "preload/stacks/python.h"

namespace gpuguard::preload {

// Captures the calling thread's stacks, and stores each distinct one once. Thread-safe.
class SiteTable {
 public:
  SiteTable(log::HeapWriter& heap, const OriginTable::Notify& notify)
      : heap_(heap), origins_(heap, notify) {}

  // Sets the site of `thread.event`. Where the thread has been before, this takes no lock.
  void Capture(const Call& call, ThreadState& thread) {
    log::Ref& native = thread.event.site.native;
    native = thread.native_sites.Recall({call.frame, call.base, call.caller});
    if (native == log::kNone) native = CaptureNative(call, thread);
    uint64_t modules = 0;
    const PythonSite site = CapturePython(thread, modules);
    SetPython(site, thread);
    // Memory is summed by line, whatever the layer.
    if (IsWork(thread.event.op)) origins_.Complete(site, modules, thread);
  }
  // The calling thread is making this node of PyTorch's autograd graph.
  void CaptureForward(AutogradNode node, ThreadState& thread);
  // Drops what the thread remembers of unloaded code, and of records that the heap has reclaimed.
  void CatchUp(ThreadState& thread);
  // Notes whether this thread is about to hand work to PyTorch's autograd thread.
  void WatchForBackward(ThreadState& thread);
  // Whether that has found before that the line which is now running does not.
  static bool RulesOutBackward(const ThreadState& thread) {
    const uint64_t fingerprint = stacks::PythonFingerprint(1);
    return fingerprint == 0 || thread.starts_no_backward.Find(fingerprint) != nullptr;
  }
  // Sets only the Python stack of `thread.event`.
  void CapturePythonAlone(ThreadState& thread) { SetPython(CapturePython(thread), thread); }
  void EndThread(ThreadState& thread) { SetBackward(thread, log::kNone); }

 private:
  struct KnownModule {
    LoadedModule loaded;
    log::Ref record;
  };

  PythonSite CapturePython(ThreadState& thread, uint64_t& modules) {
    const uint64_t fingerprint = stacks::PythonFingerprint(SIZE_MAX, &modules);
    if (fingerprint == 0) {
      thread.origins.layers.Leave(0);
      return {};
    }
    const PythonSite* known = thread.python_sites.Find(fingerprint);
    const PythonSite& site = known != nullptr ? *known : FindPython(fingerprint, thread);
    if (modules == 0) {
      const uint64_t now_ns = thread.clock.Lately();
      thread.origins.layers.Leave(now_ns - std::exchange(site.seen_ns, now_ns));
    }
    return site;
  }
  PythonSite CapturePython(ThreadState& thread) {
    uint64_t modules = 0;
    return CapturePython(thread, modules);
  }
  // A checkpoint's inner backward() runs on the autograd thread, and ends before the outer one.
  void NoteBackward(const PythonSite& site, ThreadState& thread) {
    const log::Ref stack = site.in_backward ? site.stack : log::kNone;
    if (stack != thread.backward && !thread.runs_autograd.value_or(false)) [[unlikely]] {
      SetBackward(thread, stack);
    }
  }
  void SetBackward(ThreadState& thread, log::Ref stack);

  void SetPython(const PythonSite& site, ThreadState& thread) {
    NoteBackward(site, thread);
    log::Event& event = thread.event;
    event.site.python = site.stack;
    if (site.stack == log::kNone && thread.runs_autograd.value_or(false)) {
      event.site.python = backward_;
      if (event.site.python != log::kNone) event.flags |= log::kPythonInferred;
    }
  }

  log::Ref CaptureNative(const Call& call, ThreadState& thread);
  log::Ref StoreNative(std::span<const uintptr_t> frames);
  const PythonSite& FindPython(uint64_t fingerprint, ThreadState& thread);
  void DropStale();
  log::NativeRecord Locate(uintptr_t address, log::Ref outer);
  PythonSite StorePython();

  log::HeapWriter& heap_;
  OriginTable origins_;
  stacks::Notebook notebook_;
  // Never held while the loader's lock is taken: its holder may be calling a hook.
  std::mutex mutex_;
  uint64_t unloads_ = 0;
  uint32_t collections_ = 0;
  std::vector<KnownModule> modules_;
  std::unordered_map<uint64_t, log::Ref> native_;
  std::unordered_map<uint64_t, PythonSite> python_;
  // Where each thread is that was last seen in backward(). PyTorch's threads serve them all, so a
  // line is inferred only while they agree.
  std::multiset<log::Ref> passes_;
  std::atomic<log::Ref> backward_ = log::kNone;
};

}  // namespace gpuguard::preload
