#pragma once

#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "log/labels.h"
#include "log/writer.h"

namespace gpuguard::preload {

// Keeps the labels in the log, as spans of sequence numbers, so that a call pays nothing for them.
// They go round a ring, which spares those that are open or that a finding needs. Not thread-safe.
class LabelTable {
 public:
  explicit LabelTable(log::Writer& writer) : writer_(writer), live_(writer.live()) {}

  // For the thread's calls from now on. An empty text ends its label.
  void Set(uint32_t thread, std::string_view text);
  log::Labels Open() const;

 private:
  using Caller = std::pair<uint64_t, uint32_t>;  // A call's sequence number, and its thread.

  void Close(uint32_t thread, uint64_t now);
  log::Label* TakeSlot();
  void FindLastingCalls();
  bool MustKeep(const log::Label& label) const;

  log::Writer& writer_;
  const log::LiveSection live_;
  std::map<uint32_t, log::Label*> open_;
  std::vector<log::Label*> spare_;
  size_t next_ = 0;
  uint64_t last_id_ = 0;
  std::vector<Caller> lasting_;  // Sorted.
  uint64_t lasting_at_ = 0;      // The newest sequence number when they were found.
};

}  // namespace gpuguard::preload
