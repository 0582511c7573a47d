#pragma once

#include <atomic>
#include <map>
#include <span>
#include <vector>

#include "preload/record/marker_api.h"
#include "preload/record/session.h"

namespace gpuguard::preload {

// GPUGUARD_MARKERS: has each stream write how far it got into memory that outlives the context and
// the process. Nothing is waited for.
class MarkerPolicy {
 public:
  explicit MarkerPolicy(Session& session) : session_(session) {}

  // AfterCall must see these even while markers are off, since they may come on again.
  static constexpr bool EndsPinning(Op op) {
    return op == Op::kContextEnd || op == Op::kContextRelease;
  }

  void BeforeCall(const Call& call, ThreadState& thread);
  void AfterCall(const Call& call, ThreadState& thread);
  void AtExit(const Selector& selector);

  // Where the markers begin, for the thread's current context; 0 if they cannot be used.
  Address Pin(const Call& call, const ThreadState& thread);

 private:
  // Pinning ends with the context that did it, so each pins the pages at an address of its own.
  struct Alias {
    std::span<char> memory;
    Address address = 0;
    bool pinning = false;
    bool doubtful = true;  // Its context may have ended.
    bool failed = false;
  };

  bool Chooses(const ThreadState& thread) const;
  bool NeedsStartMarker(uint32_t stream);
  std::span<char> TakeAbandonedMemory(const MarkerApi& api);
  void Mark(const Call& call, const ThreadState& thread, bool start);
  void GiveUp(const log::Event& event, ContextId context, std::string_view what, int status);

  Session& session_;
  std::atomic<bool> chose_any_ = false;
  // Under the session's lock.
  std::map<ContextId, Alias> aliases_;
  std::vector<uint32_t> last_written_;  // For each slot.
};

}  // namespace gpuguard::preload
