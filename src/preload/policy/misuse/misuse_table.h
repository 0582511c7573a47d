#pragma once

#include <map>
#include <span>
#include <tuple>

#include "log/misuse.h"
#include "preload/record/session.h"

namespace gpuguard::preload {

// The log's records of errors that mislead, with repeats folded. Each is printed at most once.
class MisuseTable {
 public:
  explicit MisuseTable(Session& session)
      : session_(session), slots_(session.writer.Table<log::Misuse>(log::kMisuses)) {}

  // The caller of these four holds the session's lock, as does whoever changes a record.
  // Counts one more. Null if the log has no room; otherwise valid until that one is withdrawn.
  log::Misuse* Add(log::Misuse misuse);
  void Withdraw(log::Misuse* record);
  bool empty() const { return known_.empty(); }
  bool Has(const log::Misuse& misuse) const { return known_.contains(KeyOf(misuse)); }

  void Print(ThreadState& thread, const log::Misuse* record);
  void PrintTheRest(ThreadState& thread);

 private:
  using Key = std::tuple<log::MisuseKind, Vendor, int, log::Ref, log::Site>;
  struct Known {
    log::Misuse* record;
    bool printed;
  };

  static Key KeyOf(const log::Misuse& misuse);

  Session& session_;
  const std::span<log::Misuse> slots_;
  std::map<Key, Known> known_;
  size_t printed_ = 0;
};

}  // namespace gpuguard::preload
