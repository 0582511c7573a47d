#include "preload/policy/misuse/misuse_table.h"

#include <algorithm>
#include <utility>

#include "preload/verdict/verdicts.h"

namespace gpuguard::preload {

using enum log::MisuseKind;

MisuseTable::Key MisuseTable::KeyOf(const log::Misuse& misuse) {
  const log::Event& cause = misuse.cause;
  if (misuse.kind == kFailedLaunch && cause.kernel >= log::kFirstRef) {
    return {misuse.kind, cause.vendor, cause.status, cause.kernel, {}};
  }
  return {misuse.kind, cause.vendor, cause.status, cause.api,
          cause.api != log::kNone ? cause.site : misuse.context.site};
}

log::Misuse* MisuseTable::Add(log::Misuse misuse) {
  const Key key = KeyOf(misuse);
  if (const auto known = known_.find(key); known != known_.end()) {
    ++known->second.record->count;
    return known->second.record;
  }
  log::Section& section = session_.writer.header().sections[log::kMisuses];
  if (known_.size() == slots_.size()) {
    ++section.dropped;
    return nullptr;
  }
  const auto slot = std::ranges::find(slots_, kEmpty, &log::Misuse::kind);
  known_.emplace(key, Known{&*slot, false});
  const log::MisuseKind kind = std::exchange(misuse.kind, kEmpty);
  misuse.count = 1;
  *slot = misuse;
  log::Publish(slot->kind, kind);
  log::Publish(section.used, std::max<uint64_t>(section.used, slot - slots_.begin() + 1));
  log::Publish(session_.writer.header().misuses, known_.size());
  return &*slot;
}

void MisuseTable::Withdraw(log::Misuse* record) {
  if (record == nullptr || --record->count != 0) return;
  known_.erase(KeyOf(*record));
  log::Publish(session_.writer.header().misuses, known_.size());
  log::Publish(record->kind, kEmpty);
}

void MisuseTable::Print(ThreadState& thread, const log::Misuse* record) {
  constexpr size_t kMostPrinted = 5;
  if (record == nullptr) return;
  std::unique_lock lock(session_.mutex);
  if (!DeservesVerdict(*record, session_.writer.header()) ||
      std::exchange(known_.at(KeyOf(*record)).printed, true)) {
    return;
  }
  const log::Misuse misuse = *record;
  const size_t number = ++printed_;
  lock.unlock();
  if (number <= kMostPrinted) {
    PrintMisuse(session_, thread, misuse);
  } else if (number == kMostPrinted + 1) {
    session_.output.Warn("there are more such errors; gpuguard report has them");
  }
}

void MisuseTable::PrintTheRest(ThreadState& thread) {
  std::vector<const log::Misuse*> rest;
  {
    const std::lock_guard lock(session_.mutex);
    rest.reserve(known_.size());
    for (const auto& [key, known] : known_) rest.push_back(known.record);
  }
  std::ranges::sort(rest);
  for (const log::Misuse* record : rest) Print(thread, record);
}

}  // namespace gpuguard::preload
