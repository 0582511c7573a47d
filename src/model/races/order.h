#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "model/call.h"

namespace gpuguard::races {

// A stream's index in every vector clock.
using Lane = uint32_t;

// One piece of work's place in the order.
struct Mark {
  Lane lane = 0;
  uint64_t tick = 0;
};

// Which work may be ordered before which. StreamOrder proves that work has finished, and so leaves
// out every order that is in doubt. This must not accuse, and so takes every such order for real.
// Threads can tell each other what they know unseen, so they share the host's clock.
class Order {
 public:
  // Every call about a stream starts here, which adds the legacy stream's rules.
  Lane Enter(uint32_t stream, log::StreamType type, int device);
  Mark Submit(Lane lane);

  // Whether work that is now submitted to `lane` comes after `earlier`.
  bool Precedes(Mark earlier, Lane lane) const {
    return MayBeFinished(earlier) || Covers(lanes_[lane].clock, earlier);
  }
  bool MayBeFinished(Mark work) const { return Covers(host_, work); }

  void Record(Address event, Lane lane);
  void WaitFor(Address event, Lane lane);
  void WaitFor(Mark work, Lane lane);
  void WaitForAll(Lane lane);
  // A graph or another process may record it, or wait for it.
  void Share(Address event) { events_[event].shared = true; }
  void Forget(Address event) { events_.erase(event); }

  // The host has waited for this work. A negative device stands for all.
  void Synchronize(Lane lane);
  void SynchronizeEvent(Address event);
  void SynchronizeDevice(int device);
  // The host may have learnt that this work has finished, or is about to.
  void Assume(Lane lane) { Join(lanes_[lane].clock, host_); }
  void AssumeEvent(Address event);
  void AssumeAll();

  // The lane's newest work may wait for work that is yet to be submitted, or tell the host of its
  // progress. Until the host has waited for it, nothing can be called unordered.
  void Obscure(Lane lane);
  bool obscured() const { return obscured_; }

 private:
  // For each lane, the newest tick that is covered. Lanes share one counter, so that a lane can go
  // to another stream.
  using Clock = std::vector<uint64_t>;

  struct LaneState {
    uint32_t stream = 0;
    int device = -1;
    bool legacy = false;
    bool blocking = false;
    Clock clock;
    // These are ticks.
    uint64_t entered = 0;
    uint64_t changed = 0;
    uint64_t obscured_until = 0;
  };
  struct Recorded {
    Clock clock;
    bool shared = false;
  };

  static bool Covers(const Clock& clock, Mark work) {
    return work.lane < clock.size() && clock[work.lane] >= work.tick;
  }
  // True if `into` has changed.
  static bool Join(const Clock& from, Clock& into);
  void Follow(const Clock& clock, Lane lane);
  Lane Adopt(uint32_t stream, log::StreamType type);
  void Finish(const Clock& clock);

  std::vector<LaneState> lanes_;
  std::unordered_map<Address, Recorded> events_;
  Clock host_;
  uint64_t tick_ = 0;
  bool obscured_ = false;
};

}  // namespace gpuguard::races
