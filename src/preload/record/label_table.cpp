#include "preload/record/label_table.h"

#include <algorithm>

#include "base/large_stack.h"
#include "base/text.h"
#include "log/misuse.h"
#include "log/reader.h"
#include "log/shared_memory.h"
#include "log/violation.h"
#include "log/waits.h"

namespace gpuguard::preload {

// The calls that the log keeps after the ring of events has forgotten them, the gravest first.
void LabelTable::FindLastingCalls() {
  const log::UnorderedAccess access;
  const log::Snapshot log = log::Read(writer_.memory(), log::Parts::kWithoutEvents);
  lasting_.clear();
  const auto add = [this](const auto&... events) {
    for (const log::Event* event : {&events...}) {
      if (event->sequence == 0 || lasting_.size() == live_.labels.size() / 2) continue;
      lasting_.emplace_back(event->sequence, event->thread);
    }
  };
  add(log.header.fault.reporter);
  for (const log::Oom& oom : log.ooms) add(oom.call);
  for (const log::Wait& wait : log::ReadWaits(log).open) add(wait.call);
  for (const log::Unfinished& work : log.evidence) add(work.shown);
  for (const log::Violation& violation : log.Used<log::Violation>(log::kChecks)) {
    add(violation.call, violation.suspects[0]);
  }
  for (const log::Misuse& misuse : log.Used<log::Misuse>(log::kMisuses)) {
    add(misuse.cause, misuse.reader, misuse.context);
  }
  std::ranges::sort(lasting_);
  lasting_at_ = log.header.sections[log::kEvents].used;
}

bool LabelTable::MustKeep(const log::Label& label) const {
  if (label.open()) return true;
  return std::any_of(
      std::ranges::upper_bound(lasting_, label.after, {}, &Caller::first),
      std::ranges::upper_bound(lasting_, label.until, {}, &Caller::first),
      [&](const Caller& call) { return log::Covers(label, call.first, call.second); });
}

log::Label* LabelTable::TakeSlot() {
  if (!spare_.empty()) {
    log::Label* slot = spare_.back();
    spare_.pop_back();
    return slot;
  }
  const std::span<log::Label> slots = live_.labels;
  if (const uint32_t used = live_.header->labels_used; used < slots.size()) {
    log::Publish(live_.header->labels_used, used + 1);
    return &slots[used];
  }
  const uint64_t dropped = writer_.header().sections[log::kLive].dropped++;
  if (dropped % (slots.size() / 64 + 1) == 0) RunOnLargeStack([this] { FindLastingCalls(); });
  for (size_t tries = 0; tries < slots.size(); ++tries) {
    log::Label& slot = slots[next_];
    next_ = (next_ + 1) % slots.size();
    if (!slot.open() && slot.until > lasting_at_) RunOnLargeStack([this] { FindLastingCalls(); });
    if (!MustKeep(slot)) return &slot;
  }
  return nullptr;
}

void LabelTable::Close(uint32_t thread, uint64_t now) {
  const auto open = open_.extract(thread);
  log::Label* label = open ? open.mapped() : nullptr;
  if (label == nullptr) return;
  log::Publish(label->until, now);
  if (label->after != now) return;
  // No call was made under it.
  log::Publish(label->id, 0);
  spare_.push_back(label);
}

void LabelTable::Set(uint32_t thread, std::string_view text) {
  const uint64_t now = writer_.newest_call();
  Close(thread, now);
  log::Label* only = open_.size() == 1 ? open_.begin()->second : nullptr;
  if (text.empty()) {
    // The last one that is left begins again, as one that is alone.
    if (only != nullptr && only->alone_until != UINT64_MAX) {
      Set(open_.begin()->first, std::string(log::TextIn(only->text)));
    }
    return;
  }
  if (only != nullptr) log::Publish(only->alone_until, std::min(only->alone_until, now));
  log::Label label{.after = now, .alone_until = open_.empty() ? UINT64_MAX : now, .thread = thread};
  Shorten(text, label.text.size()).copy(label.text.data(), label.text.size());
  log::Label* slot = TakeSlot();
  // Even without a slot, the thread has a label, so another's is not the only one.
  open_[thread] = slot;
  if (slot == nullptr) return;
  log::Publish(slot->id, 0);
  log::Fence();
  *slot = label;
  log::Publish(slot->id, ++last_id_);
}

log::Labels LabelTable::Open() const {
  std::vector<log::Label> records;
  for (const auto& [thread, label] : open_) {
    if (label != nullptr) records.push_back(*label);
  }
  return log::Labels(std::move(records));
}

}  // namespace gpuguard::preload
