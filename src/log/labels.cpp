#include "log/labels.h"

#include <algorithm>

#include "log/reader.h"
#include "log/shared_memory.h"

namespace gpuguard::log {
namespace {

std::vector<Label> CopyLabels(const LiveSection& live) {
  if (live.header == nullptr) return {};
  std::vector<Label> records;
  const size_t used = std::min<size_t>(Acquire(live.header->labels_used), live.labels.size());
  for (const Label& slot : live.labels.first(used)) {
    const uint64_t id = Acquire(slot.id);
    const Label label = slot;
    Fence();
    if (id != 0 && Acquire(slot.id) == id) records.push_back(label);
  }
  return records;
}

}  // namespace

bool Covers(const Label& label, uint64_t sequence, uint32_t thread) {
  return sequence > label.after && sequence <= label.until &&
         (thread == label.thread || sequence <= label.alone_until);
}

Labels::Labels(std::vector<Label> records) : records_(std::move(records)) {
  std::ranges::sort(records_, {}, &Label::id);
  for (size_t i = 0; i < records_.size(); ++i) {
    const Label& label = records_[i];
    index_[{label.thread, label.after}] = i;
    if (label.alone_until > label.after) index_[{0, label.after}] = i;
  }
}

Labels::Labels(const Snapshot& log) : Labels(CopyLabels(FindLiveSection(log.memory, log.header))) {}

std::optional<EventLabel> Labels::Of(const Event& event) const {
  // A wait that is no event has no number, but is still going on.
  const bool open = event.sequence == 0 && (event.flags & kReturned) == 0;
  const uint64_t sequence = open ? UINT64_MAX : event.sequence;
  if (event.thread == 0) return std::nullopt;
  for (const uint32_t thread : {event.thread, 0U}) {
    const auto next = index_.lower_bound({thread, sequence});
    if (next == index_.begin()) continue;
    const Label& label = records_[std::prev(next)->second];
    if (Covers(label, sequence, event.thread)) {
      return EventLabel{std::string(TextIn(label.text)), label.thread != event.thread};
    }
  }
  return std::nullopt;
}

std::vector<Label> Labels::Open() const {
  std::vector<Label> open;
  std::ranges::copy_if(records_, std::back_inserter(open), &Label::open);
  return open;
}

}  // namespace gpuguard::log
