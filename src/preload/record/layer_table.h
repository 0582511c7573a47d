#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/thread_cache.h"
#include "log/heap.h"
#include "preload/stacks/module_names.h"

namespace gpuguard::preload {

struct NamedLayer {
  log::Ref path = log::kNone;
  log::Ref type = log::kNone;
  std::shared_ptr<const stacks::Lineage> lineage;  // Null if it has no name.
};

// What a thread remembers for the LayerTable. It checks each name once in a round. A new round
// begins when it comes back from outside all modules, or to the round's first layer from another,
// or is again in a layer that it entered `span_ns` ago. A check takes a system call, so a quick
// loop shares a round for that long, if its names have long been right and it has run only its
// usual lines.
struct ThreadLayers {
  static constexpr uint64_t kShortestSpanNs = 10'000'000;

  struct Known {
    NamedLayer named;
    // The last round in which its name was found right, and the last that entered it.
    mutable uint64_t checked = 0;
    mutable uint64_t entered = 0;
    mutable uint64_t entered_ns = 0;
  };

  // It is outside, at a Python stack where it last was so long ago.
  void Leave(uint64_t ago_ns) {
    left = true;
    if (ago_ns > span_ns) round_ns = 0;
  }
  void Return(uint64_t now_ns);
  void BeginRound(uint64_t now_ns);
  void EndRoute();

  bool left = false;
  uint64_t round = 1;
  uint64_t first = 0;        // The layer with which that began.
  uint64_t round_ns = 0;     // When that began, or 0 if it may not be shared.
  uint64_t named_round = 0;  // The last in which a name was new to it.
  uint64_t checks = 0;       // In this round.
  uint64_t span_ns = kShortestSpanNs;
  ThreadCache<Known> known;
  // The layers that it has lately entered for the first time in this round, and the older such
  // lists by their first layer.
  std::vector<uint64_t> route;
  ThreadCache<std::vector<uint64_t>> routes;
  stacks::TrailCheck check;
  std::vector<std::pair<const Known*, size_t>> in_check;  // With the end of each one's words.
};

// Names the PyTorch module that a thread is in. A name is checked together with those that came
// next the last time, and that takes no lock. Thread-safe.
class LayerTable {
 public:
  using Notify = std::function<void(std::string_view)>;

  LayerTable(log::HeapWriter& heap, Notify notify) : heap_(heap), notify_(std::move(notify)) {}

  // `modules` is the calling thread's, and not 0; see stacks::PythonFingerprint.
  const NamedLayer& Find(uint64_t modules, bool in_backward, uint64_t now_ns, ThreadLayers& thread);

 private:
  void Enter(uint64_t key, uint64_t modules, bool in_backward, ThreadLayers& thread);
  NamedLayer Name(uint64_t modules, bool in_backward);

  log::HeapWriter& heap_;
  const Notify notify_;

  std::mutex mutex_;
  stacks::ModuleNames names_;
  std::unordered_map<uint64_t, NamedLayer> layers_;
  uint32_t collections_ = 0;
  uint64_t first_read_ns_ = 0;
  bool unreadable_ = false;
};

}  // namespace gpuguard::preload
