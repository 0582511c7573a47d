#include "log/live.h"

#include <unistd.h>

#include <algorithm>
#include <new>
#include <set>

#include "base/clock.h"
#include "log/reader.h"
#include "log/shared_memory.h"

namespace gpuguard::log {
namespace {

constexpr char kDamaged[] = "the log is damaged: its table of changes is wrong";

// At least two for each setting that can change: the one in force, and the one being posted.
uint32_t ChangeSlots(uint64_t log_size) {
  return std::clamp<uint64_t>(log_size / 512 / sizeof(Change), 10, 1024);
}

LiveSection Split(char* bytes, size_t size, size_t change_slots) {
  auto* header = reinterpret_cast<LiveHeader*>(bytes);
  auto* changes = reinterpret_cast<Change*>(header + 1);
  const size_t rest = size - sizeof(LiveHeader) - change_slots * sizeof(Change);
  return {header,
          {changes, change_slots},
          {reinterpret_cast<Label*>(changes + change_slots), rest / sizeof(Label)}};
}

}  // namespace

uint64_t LiveSectionSize(uint64_t log_size) {
  return sizeof(LiveHeader) + ChangeSlots(log_size) * sizeof(Change) +
         log_size / 64 / sizeof(Label) * sizeof(Label);
}

LiveSection LayOutLiveSection(std::span<char> bytes, uint64_t log_size) {
  new (bytes.data()) LiveHeader{.change_slots = ChangeSlots(log_size)};
  return Split(bytes.data(), bytes.size(), ChangeSlots(log_size));
}

LiveSection FindLiveSection(std::span<const char> memory, const Header& header) {
  const std::span<const char> bytes = BytesOf(memory, header.sections[kLive], 1, alignof(Change));
  if (bytes.size() < sizeof(LiveHeader)) return {};
  const size_t slots = Acquire(reinterpret_cast<const LiveHeader*>(bytes.data())->change_slots);
  if (slots > (bytes.size() - sizeof(LiveHeader)) / sizeof(Change)) throw ReadError(kDamaged);
  return Split(const_cast<char*>(bytes.data()), bytes.size(), slots);
}

std::vector<SettingChange> ReadChanges(const LiveSection& live) {
  std::vector<SettingChange> changes;
  const uint64_t posted = live.header != nullptr ? Acquire(live.header->posted) : 0;
  for (size_t i = 0; posted != 0 && i < live.changes.size(); ++i) {
    const Change& slot = live.changes[i];
    const uint64_t number = Acquire(slot.number);
    if (number == 0 || number > posted) continue;
    const bool answered = Acquire(slot.answered) == number;
    SettingChange change{slot, ChangeState::kWaiting, i};
    Fence();
    if (Acquire(slot.number) != number) continue;
    if (answered) change.state = slot.refused != 0 ? ChangeState::kRefused : ChangeState::kApplied;
    changes.push_back(change);
  }
  std::ranges::sort(changes, {}, [](const SettingChange& change) { return change.record.number; });
  std::set<std::string_view> later;
  for (auto change = changes.rbegin(); change != changes.rend(); ++change) {
    change->newest = later.insert(TextIn(change->record.name)).second;
    if (!change->newest && change->state == ChangeState::kWaiting) {
      change->state = ChangeState::kSuperseded;
    }
  }
  return changes;
}

uint64_t PostChanges(const LiveSection& live, std::span<const Assignment> assignments) {
  uint64_t number = Acquire(live.header->posted);
  std::vector<Change*> spare;
  for (Change& slot : live.changes) {
    // Left by a command that was killed half-way.
    if (slot.number > number) Publish(slot.number, 0);
    if (slot.number == 0) spare.push_back(&slot);
  }
  for (const SettingChange& change : ReadChanges(live)) {
    if (!change.newest) spare.push_back(&live.changes[change.slot]);
  }
  if (spare.size() < assignments.size()) throw ReadError(kDamaged);

  for (size_t i = 0; i < assignments.size(); ++i) {
    Change change{.posted_ns = Now(CLOCK_REALTIME), .posted_by = getpid()};
    assignments[i].name.copy(change.name.data(), change.name.size());
    assignments[i].value.copy(change.value.data(), change.value.size());
    Publish(spare[i]->number, 0);
    Fence();
    *spare[i] = change;
    Publish(spare[i]->number, ++number);
  }
  Publish(live.header->posted, number);
  RaiseStamp(*live.header);
  return number;
}

void AnswerChange(const LiveSection& live, const SettingChange& change, bool refused,
                  uint64_t launches) {
  Change& slot = live.changes[change.slot];
  slot.answered_ns = Now(CLOCK_REALTIME);
  slot.launches = launches;
  slot.refused = refused ? 1 : 0;
  Publish(slot.answered, change.record.number);
}

void RaiseStamp(LiveHeader& header) { ++std::atomic_ref(header.stamp); }

}  // namespace gpuguard::log
