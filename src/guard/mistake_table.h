#pragma once

#include <map>
#include <span>
#include <tuple>

#include "guard/session.h"
#include "log/mistake.h"

namespace gpuguard::guard {

// The log's records of errors that mislead, with repeats folded. Each is printed at most once.
class MistakeTable {
 public:
  explicit MistakeTable(Session& session)
      : session_(session), slots_(session.writer.Table<log::Mistake>(log::kMistakes)) {}

  // The caller of these four holds the session's lock, as does whoever changes a record.
  // Counts one more. Null if the log has no room; otherwise valid until that one is withdrawn.
  log::Mistake* Add(log::Mistake mistake);
  void Withdraw(log::Mistake* record);
  bool empty() const { return known_.empty(); }
  bool Has(const log::Mistake& mistake) const { return known_.contains(KeyOf(mistake)); }

  void Print(ThreadState& thread, const log::Mistake* record);
  void PrintTheRest(ThreadState& thread);

 private:
  using Key = std::tuple<log::MistakeKind, log::Vendor, int, log::Ref, log::Site>;
  struct Known {
    log::Mistake* record;
    bool printed;
  };

  static Key KeyOf(const log::Mistake& mistake);

  Session& session_;
  const std::span<log::Mistake> slots_;
  std::map<Key, Known> known_;
  size_t printed_ = 0;
};

}  // namespace gpuguard::guard
