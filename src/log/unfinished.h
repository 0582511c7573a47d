#pragma once

#include <optional>
#include <span>
#include <vector>

#include "log/format.h"

namespace gpuguard::log {

// Whether `event` is work that nothing has proved finished. `streams` is the whole table.
bool IsUnproved(const Event& event, std::span<const Stream> streams);

struct UnfinishedWork {
  std::vector<Unfinished> calls;  // Oldest first.
  uint64_t lost = 0;              // Counted by a stream, but no longer among the events.
};

// Folds the unfinished work among `events`; with a `vendor`, only that vendor's.
UnfinishedWork CollectUnfinished(std::initializer_list<std::span<const Event>> events,
                                 std::span<const Stream> streams, std::optional<Vendor> vendor);

}  // namespace gpuguard::log
