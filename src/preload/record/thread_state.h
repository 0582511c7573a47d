#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/symbols/symbolizer.h"
#include "base/clock.h"
#include "base/memo.h"
#include "log/details.h"
#include "log/format.h"
#include "model/stream_order.h"
#include "preload/record/kernel_table.h"
#include "preload/record/last_error_state.h"
#include "preload/record/modes.h"
#include "preload/record/program_call.h"
#include "preload/record/wait_table.h"
#include "preload/stacks/native.h"
#include "preload/stacks/stack_memory.h"
#include "preload/throw/catcher.h"

namespace gpuguard::preload {

struct GraphInHand;

struct PythonSite {
  log::Ref stack = log::kNone;
  bool in_backward = false;
};

// An allocation failure that its thread may yet retry.
struct PendingOom {
  uintptr_t caller;
  const Address* out;
  log::Oom oom;
  log::Oom* slot;  // Null if the log had no room.
};

// The exception for a launch that has just been refused.
struct Refusal {
  ProgramCall origin;
  unwind::Catcher catcher;
  log::Event failure;
  const char* api;  // Of the failure.
};

// The checks' share of a thread's state.
struct CheckState {
  std::optional<log::Event> unrecovered;  // The allocation whose pointer may be in use.
  const Address* failed_out = nullptr;    // Where the last failure should have put its pointer.
  Address left_by_failure = 0;            // What was there instead.

  // The call in progress.
  bool padded = false;
  uint64_t work = 0;                    // Its number among all that runs.
  std::pair<int, uint64_t> reserved{};  // Of a device's budget.
};

// All that the engine keeps for one thread. It is on the heap, to keep the thread's stack and its
// thread-local storage small.
struct ThreadState {
  uint64_t serial = 0;  // Unlike the kernel's id, never reused.
  uint32_t id = 0;
  std::optional<bool> runs_autograd;
  log::Ref backward = log::kNone;  // Its Python stack, if it was last seen in backward().
  uint64_t modes_stamp = UINT64_MAX;

  // The call in progress.
  std::shared_ptr<const Modes> modes;
  log::Event event;
  ContextId context = 0;
  Kernel* kernel = nullptr;
  const Layout* layout = nullptr;
  log::Arguments arguments;  // Without a layout if they are not known.
  std::shared_ptr<GraphInHand> graph;
  VectorClock covered;
  uint64_t version = 0;  // Of the event or block that it uses; for work, the tick at entry.
  uint64_t capture = 0;
  uintptr_t caller = 0;
  bool must_know_arguments = false;  // Before the call is made.
  bool is_routine = false;           // No policy has had anything to do with it.

  // What it knows without taking a lock.
  uint64_t loader_stamp = 0;   // As its last call that was not routine began.
  uint64_t settled_stamp = 0;  // The same, or 0 if a policy needs to see its next call.
  uint32_t unloads = 0;
  uint64_t kernel_generation = 0;
  QuickClock clock;
  StreamCache stream_cache;
  stacks::StackMemory native_sites;
  Memo<log::Ref, 64> api_names;
  Memo<KernelHandle, 256> kernels;
  Memo<PythonSite, 512> python_sites;
  Memo<bool, 128> starts_no_backward;  // By the innermost Python frame.

  // Sync mode's share of it.
  bool stream_was_idle = false;
  bool blocks_queries = false;
  uint64_t turn = 0;

  ThreadWaits waits;
  CheckState checks;
  std::vector<PendingOom> pending_ooms;
  std::optional<Refusal> refusal;
  std::unordered_map<std::string, uint64_t> static_functions;  // Their offsets, or 0.
  LastErrorState last_error;
  std::unordered_map<uint64_t, std::string> traced_sites;

  // One for each thread: a shared one would need a lock that is held across dlopen.
  symbols::Symbolizer& symbolizer() {
    if (!symbolizer_) symbolizer_ = std::make_unique<symbols::Symbolizer>();
    return *symbolizer_;
  }

  // Unwinds the whole stack of the call in progress. Not from a stack of our own.
  std::span<const uintptr_t> Unwind(const Call& call) {
    return {frames_.data(), stacks::CaptureNative(call.caller, frames_)};
  }

 private:
  std::array<uintptr_t, log::kMaxFrames + 1> frames_{};
  std::unique_ptr<symbols::Symbolizer> symbolizer_;
};

}  // namespace gpuguard::preload
