#include "guard/mistake_table.h"

#include <algorithm>
#include <utility>

#include "diagnose/diagnose.h"

namespace gpuguard::guard {

using enum log::MistakeKind;

MistakeTable::Key MistakeTable::KeyOf(const log::Mistake& mistake) {
  const log::Event& cause = mistake.cause;
  if (mistake.kind == kFailedLaunch && cause.kernel >= log::kFirstRef) {
    return {mistake.kind, cause.vendor, cause.status, cause.kernel, {}};
  }
  return {mistake.kind, cause.vendor, cause.status, cause.api,
          cause.api != log::kNone ? cause.site : mistake.context.site};
}

log::Mistake* MistakeTable::Add(log::Mistake mistake) {
  const Key key = KeyOf(mistake);
  if (const auto known = known_.find(key); known != known_.end()) {
    ++known->second.record->count;
    return known->second.record;
  }
  log::Section& section = session_.writer.header().sections[log::kMistakes];
  if (known_.size() == slots_.size()) {
    ++section.dropped;
    return nullptr;
  }
  const auto slot = std::ranges::find(slots_, kEmpty, &log::Mistake::kind);
  known_.emplace(key, Known{&*slot, false});
  const log::MistakeKind kind = std::exchange(mistake.kind, kEmpty);
  mistake.count = 1;
  *slot = mistake;
  log::Publish(slot->kind, kind);
  log::Publish(section.used, std::max<uint64_t>(section.used, slot - slots_.begin() + 1));
  log::Publish(session_.writer.header().mistakes, known_.size());
  return &*slot;
}

void MistakeTable::Withdraw(log::Mistake* record) {
  if (record == nullptr || --record->count != 0) return;
  known_.erase(KeyOf(*record));
  log::Publish(session_.writer.header().mistakes, known_.size());
  log::Publish(record->kind, kEmpty);
}

void MistakeTable::Print(ThreadState& thread, const log::Mistake* record) {
  constexpr size_t kMostPrinted = 5;
  if (record == nullptr) return;
  std::unique_lock lock(session_.mutex);
  if (!diagnose::IsFinding(*record, session_.writer.header()) ||
      std::exchange(known_.at(KeyOf(*record)).printed, true)) {
    return;
  }
  const diagnose::MistakeFinding finding{*record};
  const size_t number = ++printed_;
  lock.unlock();
  if (number <= kMostPrinted) {
    session_.CopyLogToFolder(false);
    session_.PrintVerdict(thread, [&](const log::Snapshot& /*log*/) { return finding; });
  } else if (number == kMostPrinted + 1) {
    session_.output.Warn("there are more such errors; gpuguard report has them");
  }
}

void MistakeTable::PrintTheRest(ThreadState& thread) {
  std::vector<const log::Mistake*> rest;
  {
    const std::lock_guard lock(session_.mutex);
    rest.reserve(known_.size());
    for (const auto& [key, known] : known_) rest.push_back(known.record);
  }
  std::ranges::sort(rest);
  for (const log::Mistake* record : rest) Print(thread, record);
}

}  // namespace gpuguard::guard
