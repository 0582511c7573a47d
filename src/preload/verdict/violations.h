#pragma once

#include <map>
#include <set>
#include <tuple>

#include "log/violation.h"
#include "preload/record/session.h"

namespace gpuguard::preload {

// Puts what the checks catch in the log, and on stderr once. Thread-safe.
class Violations {
 public:
  explicit Violations(Session& session) : session_(session) {}

  void Report(ThreadState& thread, log::Violation violation);
  // Marks `thread.event` as refused, with this result.
  void ReportRefusal(ThreadState& thread, log::Violation violation, int status);
  // For an argument that is odd, but may be legal.
  void Warn(ThreadState& thread, const log::Violation& violation, Verbosity shown_at);

 private:
  using Key = std::tuple<log::ViolationKind, log::Site, log::Site, log::Ref, uint16_t, int>;

  static Key KeyOf(const log::Violation& violation);

  Session& session_;
  // Under the session's lock.
  std::map<Key, log::Violation*> reported_;  // Null where the log had no room.
  std::set<Key> warned_;
};

}  // namespace gpuguard::preload
