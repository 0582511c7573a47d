#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "log/live.h"

namespace gpuguard::log {

struct Snapshot;

struct EventLabel {
  std::string text;
  bool inferred = false;  // It is that of the only thread that had one, and not the caller's own.
};

// Whether `label` is the one that a call with this sequence number and thread goes by.
bool Covers(const Label& label, uint64_t sequence, uint32_t thread);

// Finds what the program had labelled a call. A label that the log has dropped gives no answer.
class Labels {
 public:
  Labels() = default;
  explicit Labels(std::vector<Label> records);
  // Throws ReadError.
  explicit Labels(const Snapshot& log);

  std::optional<EventLabel> Of(const Event& event) const;
  // Those that have not ended, oldest first.
  std::vector<Label> Open() const;
  // Oldest first.
  const std::vector<Label>& records() const { return records_; }

 private:
  std::vector<Label> records_;
  // By `after`, for each thread; and under thread 0, those that were alone for a time.
  std::map<std::pair<uint32_t, uint64_t>, size_t> index_;
};

}  // namespace gpuguard::log
