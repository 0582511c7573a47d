#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "guard/last_error_state.h"
#include "guard/modes.h"
#include "guard/progress.h"
#include "guard/wait_table.h"
#include "log/details.h"
#include "log/format.h"
#include "symbols/symbolizer.h"

namespace gpuguard::guard {

struct GraphInHand;
struct Layout;

// An allocation failure that its thread may yet retry.
struct PendingOom {
  uintptr_t caller;
  const Address* out;
  log::Oom oom;
  log::Oom* slot;  // Null if the log had no room.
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
  uint64_t modes_stamp = UINT64_MAX;

  // The call in progress.
  std::shared_ptr<const Modes> modes;
  log::Event event;
  ContextId context = 0;
  Kernel* kernel = nullptr;
  const Layout* layout = nullptr;
  log::Arguments arguments;  // Without a layout if they are not known.
  std::shared_ptr<GraphInHand> graph;
  Frontier frontier;
  uint64_t version = 0;  // Of the event or block that it uses; for work, the tick at entry.
  uint64_t capture = 0;
  std::array<uintptr_t, log::kMaxFrames + 1> frame_buffer{};
  std::span<const uintptr_t> frames;

  // Sync mode's share of it.
  bool stream_was_idle = false;
  bool blocks_queries = false;
  uint64_t turn = 0;

  ThreadWaits waits;
  CheckState checks;
  std::vector<PendingOom> pending_ooms;
  LastErrorState last_error;
  std::unordered_map<uint64_t, std::string> traced_sites;

  // One for each thread: a shared one would need a lock that is held across dlopen.
  symbols::Symbolizer& symbolizer() {
    if (!symbolizer_) symbolizer_ = std::make_unique<symbols::Symbolizer>();
    return *symbolizer_;
  }

 private:
  std::unique_ptr<symbols::Symbolizer> symbolizer_;
};

}  // namespace gpuguard::guard
