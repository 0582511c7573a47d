#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "analysis/diagnose/findings.h"
#include "analysis/render/event_text.h"
#include "log/reader.h"

namespace gpuguard::render {

// The part that a call plays in the findings. Where it has two, the later in this list counts.
enum class CallRole { kNone, kFailed, kOpen, kUnproved, kReporter, kWaiting, kSuspect, kCulprit };

// Empty where the call's result says it all.
std::string_view RoleText(CallRole role, const log::Event& event);

// The call at which a finding was detected; null if there is none.
const log::Event* CallOf(const diagnose::Finding& finding);
// The time of a finding's last evidence: for a hang, when the wait was last seen.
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
