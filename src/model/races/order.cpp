#include "model/races/order.h"

#include <algorithm>

namespace gpuguard::races {
namespace {

constexpr size_t kMostLanes = 256;

bool MayBeOneDevice(int a, int b) { return a == b || a < 0 || b < 0; }

}  // namespace

bool Order::Join(const Clock& from, Clock& into) {
  if (into.size() < from.size()) into.resize(from.size());
  bool changed = false;
  for (size_t lane = 0; lane < from.size(); ++lane) {
    changed = changed || from[lane] > into[lane];
    into[lane] = std::max(into[lane], from[lane]);
  }
  return changed;
}

void Order::Follow(const Clock& clock, Lane lane) {
  if (Join(clock, lanes_[lane].clock)) lanes_[lane].changed = ++tick_;
}

// With no lane left, the stream that has been quiet longest is taken to have finished.
Lane Order::Adopt(uint32_t stream, log::StreamType type) {
  Lane lane = lanes_.size();
  if (lane < kMostLanes) {
    lanes_.emplace_back().clock.resize(lane + 1);
  } else {
    lane = std::ranges::min_element(lanes_, {}, &LaneState::entered) - lanes_.begin();
    Assume(lane);
  }
  LaneState& state = lanes_[lane];
  state.stream = stream;
  state.device = -1;
  state.legacy = type == log::StreamType::kLegacy;
  state.blocking = type != log::StreamType::kNonBlocking;
  state.entered = 0;
  return lane;
}

Lane Order::Enter(uint32_t stream, log::StreamType type, int device) {
  Lane lane = std::ranges::find(lanes_, stream, &LaneState::stream) - lanes_.begin();
  if (lane == lanes_.size()) lane = Adopt(stream, type);
  LaneState& state = lanes_[lane];
  if (state.device < 0) state.device = device;
  if (state.blocking) {
    for (const LaneState& other : lanes_) {
      if (other.blocking && other.legacy != state.legacy && other.changed > state.entered &&
          MayBeOneDevice(other.device, state.device)) {
        Follow(other.clock, lane);
      }
    }
  }
  state.entered = ++tick_;
  return lane;
}

Mark Order::Submit(Lane lane) {
  LaneState& state = lanes_[lane];
  state.clock[lane] = state.changed = ++tick_;
  return {lane, tick_};
}

void Order::Record(Address event, Lane lane) {
  Recorded& recorded = events_[event];
  recorded.clock = lanes_[lane].clock;
  // Another process may wait for it, and then tell this one.
  if (recorded.shared) Assume(lane);
}

void Order::WaitFor(Address event, Lane lane) {
  const auto known = events_.find(event);
  if (known == events_.end()) return;
  if (known->second.shared) return WaitForAll(lane);
  Follow(known->second.clock, lane);
}

void Order::WaitFor(Mark work, Lane lane) {
  Clock clock(work.lane + 1);
  clock.back() = work.tick;
  Follow(clock, lane);
}

void Order::WaitForAll(Lane lane) {
  for (const LaneState& other : lanes_) Follow(other.clock, lane);
}

void Order::Finish(const Clock& clock) {
  Join(clock, host_);
  if (!obscured_) return;
  obscured_ = false;
  for (Lane lane = 0; lane < lanes_.size(); ++lane) {
    uint64_t& until = lanes_[lane].obscured_until;
    if (Covers(clock, {lane, until})) until = 0;
    obscured_ = obscured_ || until != 0;
  }
  // What has just finished may have waited for anything.
  AssumeAll();
}

void Order::Synchronize(Lane lane) { Finish(lanes_[lane].clock); }

void Order::SynchronizeEvent(Address event) {
  AssumeEvent(event);
  if (const auto known = events_.find(event); known != events_.end()) Finish(known->second.clock);
}

void Order::SynchronizeDevice(int device) {
  Clock all;
  for (const LaneState& lane : lanes_) {
    if (MayBeOneDevice(lane.device, device)) Join(lane.clock, all);
  }
  Finish(all);
}

void Order::AssumeEvent(Address event) {
  const auto known = events_.find(event);
  if (known == events_.end()) return;
  if (known->second.shared) return AssumeAll();
  Join(known->second.clock, host_);
}

void Order::AssumeAll() { host_.assign(lanes_.size(), tick_); }

void Order::Obscure(Lane lane) {
  lanes_[lane].obscured_until = Submit(lane).tick;
  obscured_ = true;
}

}  // namespace gpuguard::races
