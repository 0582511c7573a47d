#include "preload/engine/live.h"

#include <utility>

#include "base/text.h"
#include "log/shared_memory.h"

namespace gpuguard::preload {

LivePolicy::LivePolicy(Session& session, Watchdog& watchdog)
    : session_(session),
      watchdog_(watchdog),
      section_(session.writer.live()),
      header_(*section_.header),
      oom_(session.settings.oom),
      hang_ns_(session.settings.hang_ns),
      settings_(session.settings) {
  Combine();
}

void LivePolicy::Combine() {
  Modes modes{settings_.sync.Or(blocks_.sync), settings_.markers.Or(blocks_.markers)};
  modes.waits = !modes.sync.empty() || settings_.checks.pads();
  if (modes_ != nullptr) {
    // Advice for the next run may rely only on what has been in force all along. A reader must hear
    // of markers before the first one is written.
    const std::lock_guard lock(session_.mutex);
    log::Header& header = session_.writer.header();
    if (!session_.faulted && modes.sync.text() != modes_->sync.text()) {
      header.sync_setting = log::kNone;
    }
    if (!session_.faulted && modes.markers.text() != modes_->markers.text()) {
      header.markers_setting = session_.writer.heap().AddText(log::kAtTimes);
    }
  }
  modes_ = std::make_shared<const Modes>(std::move(modes));
  log::RaiseStamp(header_);
}

void LivePolicy::Apply(const log::SettingChange& change) {
  const std::string_view name = log::TextIn(change.record.name);
  const std::string_view value = log::TextIn(change.record.value);
  const Setting* setting = FindSetting(name);
  // The command may be of another version.
  const bool valid = setting != nullptr && setting->live && setting->apply(value, settings_);
  if (valid && name == "GPUGUARD_TRACE") session_.output.SetTrace(settings_.trace);
  log::AnswerChange(section_, change, !valid, session_.launches());
  session_.output.Info(
      Cat(valid ? "applied " : "refused ", name, '=', value, " from gpuguard set"));
}

void LivePolicy::Adopt() {
  std::unique_lock lock(mutex_);
  const uint64_t posted = log::Acquire(header_.posted);
  if (posted == header_.adopted) return;
  for (const log::SettingChange& change : log::ReadChanges(section_)) {
    if (change.state == log::ChangeState::kWaiting) Apply(change);
  }
  oom_ = settings_.oom;
  const bool new_limit = hang_ns_.exchange(settings_.hang_ns) != settings_.hang_ns;
  Combine();
  log::Publish(header_.adopted, posted);
  // Starting a thread can wait for the loader, whose holder may be making a call.
  lock.unlock();
  for (bool stale = new_limit; stale;) {
    const uint64_t limit_ns = hang_ns_;
    watchdog_.SetLimit(limit_ns);
    stale = limit_ns != hang_ns_;
  }
}

void LivePolicy::Refresh(ThreadState& thread) {
  // Read first, so that a change that comes in meanwhile is seen by the next call.
  thread.modes_stamp = log::Acquire(header_.stamp);
  Adopt();
  const std::lock_guard lock(mutex_);
  thread.modes = modes_;
}

void LivePolicy::SetBlocks(Selector sync, Selector markers) {
  const std::lock_guard lock(mutex_);
  blocks_ = {std::move(sync), std::move(markers)};
  Combine();
}

Settings LivePolicy::settings() {
  const std::lock_guard lock(mutex_);
  return settings_;
}

}  // namespace gpuguard::preload
