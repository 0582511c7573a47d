#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "log/live.h"
#include "preload/policy/hang/watchdog.h"
#include "preload/record/modes.h"
#include "preload/record/session.h"

namespace gpuguard::preload {

// The settings that change while the process runs: by `gpuguard set`, which posts its changes in
// the log, and for a block of the program's code. Thread-safe.
class LivePolicy {
 public:
  LivePolicy(Session& session, Watchdog& watchdog);

  // Brings `thread.modes` up to date, at the start of a call.
  void BeforeCall(ThreadState& thread) {
    if (HasNewsFor(thread)) Refresh(thread);
  }
  bool HasNewsFor(const ThreadState& thread) const {
    return std::atomic_ref(header_.stamp).load(std::memory_order_relaxed) != thread.modes_stamp;
  }
  // Applies the changes that have been posted, if there are any.
  void Adopt();
  // What the open blocks choose, on top of the settings.
  void SetBlocks(Selector sync, Selector markers);

  OomMode oom() const { return oom_; }
  // Without the blocks.
  Settings settings();

 private:
  void Refresh(ThreadState& thread);
  void Apply(const log::SettingChange& change);
  void Combine();

  Session& session_;
  Watchdog& watchdog_;
  const log::LiveSection section_;
  log::LiveHeader& header_;
  std::atomic<OomMode> oom_;
  std::atomic<uint64_t> hang_ns_;

  std::mutex mutex_;  // Taken before the session's.
  Settings settings_;
  Modes blocks_;
  std::shared_ptr<const Modes> modes_;
};

}  // namespace gpuguard::preload
