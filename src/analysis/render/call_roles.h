#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "analysis/diagnose/findings.h"
#include "log/reader.h"

namespace gpuguard::render {

inline bool HasReturned(const log::Event& event) { return (event.flags & log::kReturned) != 0; }
// A query that says "not ready" has not failed.
bool HasFailed(const log::Event& event);

// The part that a call plays in the findings. Where it has two, the later in this list counts.
enum class CallRole { kNone, kFailed, kOpen, kUnproved, kReporter, kWaiting, kSuspect, kCulprit };

// Empty where the call's result says it all.
std::string_view RoleText(CallRole role, const log::Event& event);

// The call at which a finding came to light; null if there is none.
const log::Event* CallOf(const diagnose::Finding& finding);
// The moment up to which a finding knows how things stood.
uint64_t KnownUntil(const diagnose::Finding& finding);

class CallRoles {
 public:
  CallRoles(const log::Snapshot& log, const std::vector<diagnose::Finding>& findings);

  CallRole Of(const log::Event& event) const;

 private:
  void Assign(uint64_t sequence, CallRole role);
  void AssignWork(const log::Snapshot& log, const std::vector<diagnose::Suspect>& suspects,
                  CallRole role);

  std::unordered_map<uint64_t, CallRole> by_sequence_;
};

}  // namespace gpuguard::render
