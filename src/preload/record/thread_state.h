#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "base/thread_cache.h"
#include "log/details.h"
#include "log/format.h"
#include "log/ring.h"
#include "model/accounts.h"
#include "model/call_order.h"
#include "preload/record/fence_request.h"
#include "preload/record/kernel_table.h"
#include "preload/record/last_error_state.h"
#include "preload/record/layer_table.h"
#include "preload/record/modes.h"
#include "preload/record/program_call.h"
#include "preload/record/wait_table.h"
#include "preload/stacks/native.h"
#include "preload/stacks/stack_memory.h"
#include "preload/throw/catcher.h"

namespace gpuguard::symbols {
class Symbolizer;
}

namespace gpuguard::preload {

struct GraphInHand;
struct StoredGraph;
struct WrappedCallback;

struct PythonSite {
  log::Ref stack = log::kNone;
  bool in_backward = false;
  bool in_checkpoint = false;    // Beneath torch.utils.checkpoint, with no backward() between.
  mutable uint64_t seen_ns = 0;  // In a thread's cache, if it lies outside all modules.
};

// What a thread remembers for the OriginTable.
struct ThreadOrigins {
  ThreadLayers layers;
  ThreadCache<log::Ref> records;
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
struct ThreadState : OpenCall {
  uint32_t id = 0;
  log::ThreadBuffer* buffer = nullptr;
  std::optional<bool> runs_autograd;
  log::Ref backward = log::kNone;  // Its Python stack, if it was last seen in backward().

  // The call in progress.
  std::shared_ptr<const Modes> modes;
  uint32_t policies = 0;  // Those that have seen it begin; see engine/policies.h.
  Kernel* kernel = nullptr;
  const Layout* layout = nullptr;
  log::Arguments arguments;  // Without a layout if they are not known.
  std::shared_ptr<GraphInHand> graph;
  WrappedCallback* callback = nullptr;
  uint64_t block = 0;  // The one that it frees.
  uintptr_t caller = 0;
  bool must_know_arguments = false;  // Before the call is made.

  // What it knows without taking a lock, and how things stood when it last caught up.
  uint64_t modes_stamp = UINT64_MAX;
  uint64_t loader_stamp = 0;
  uint32_t collections = 0;
  uint32_t unloads = 0;
  uint64_t kernel_generation = 0;
  uint32_t standing_policies = 0;  // Those that the settings give every call.
  QuickClock clock;
  Accounts::Steps steps;
  stacks::StackMemory native_sites;
  ThreadCache<log::Ref> api_names;
  ThreadCache<KernelHandle> kernels;
  ThreadCache<bool> located;  // The kernels whose code has been noted, by handle and context.
  uint64_t located_generation = 0;
  ThreadCache<PythonSite> python_sites;
  ThreadOrigins origins;
  ThreadCache<bool> starts_no_backward;  // By the innermost Python frame.
  ThreadCache<std::weak_ptr<StoredGraph>> graphs;

  // Sync mode's share of it.
  bool stream_was_idle = false;
  bool blocks_queries = false;
  uint64_t turn = 0;

  ThreadWaits waits;
  CheckState checks;
  FenceRequest fence;
  std::vector<PendingOom> pending_ooms;
  std::optional<Refusal> refusal;
  std::unordered_map<std::string, uint64_t> static_functions;  // Their offsets, or 0.
  LastErrorState last_error;
  std::unordered_map<uint64_t, std::string> traced_sites;

  // One for each thread: a shared one would need a lock that is held across dlopen.
  std::shared_ptr<symbols::Symbolizer> symbolizer;

  // Unwinds the whole stack of the call in progress. Not from a stack of our own.
  std::span<const uintptr_t> Unwind(const Call& call) {
    return {frames_.data(), stacks::CaptureNative(call.caller, frames_)};
  }

 private:
  std::array<uintptr_t, log::kMaxFrames + 1> frames_;
};

}  // namespace gpuguard::preload
