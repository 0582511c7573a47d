#include "analysis/render/call_roles.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace gpuguard::render {

std::string_view RoleText(CallRole role, const log::Event& event) {
  const bool graph = event.op == Op::kGraphLaunch;
  switch (role) {
    case CallRole::kUnproved:
      return "not proved finished";
    case CallRole::kReporter:
      return "reported the error";
    case CallRole::kWaiting:
      return "waiting";
    case CallRole::kSuspect:
      return graph ? "holds a suspect" : "suspect";
    case CallRole::kCulprit:
      return graph ? "holds the faulting kernel" : "faulting kernel";
    default:
      return "";
  }
}

const log::Event* CallOf(const diagnose::Finding& finding) {
  using namespace diagnose;
  if (const auto* fault = std::get_if<FaultFinding>(&finding)) return &fault->reporter;
  if (const auto* oom = std::get_if<OomFinding>(&finding)) return &oom->oom.call;
  if (const auto* hang = std::get_if<HangFinding>(&finding)) return &hang->waiters.at(0).call;
  if (const auto* check = std::get_if<CheckFinding>(&finding)) return &check->violation.call;
  if (const auto* misuse = std::get_if<MisuseFinding>(&finding)) return &misuse->headline();
  return nullptr;
}

uint64_t KnownUntil(const diagnose::Finding& finding) {
  if (const auto* hang = std::get_if<diagnose::HangFinding>(&finding)) {
    return hang->waiters.at(0).since_ns + hang->waiters.at(0).waited_ns;
  }
  return std::visit([](const auto& which) { return which.time(); }, finding);
}

CallRoles::CallRoles(const log::Snapshot& log, const std::vector<diagnose::Finding>& findings) {
  using namespace diagnose;
  for (const Finding& finding : findings) {
    if (const auto* fault = std::get_if<FaultFinding>(&finding)) {
      Assign(fault->reporter.sequence, CallRole::kReporter);
      AssignWork(log, fault->suspects,
                 fault->proof != Proof::kNone ? CallRole::kCulprit : CallRole::kSuspect);
    } else if (const auto* hang = std::get_if<HangFinding>(&finding)) {
      for (const Waiter& waiter : hang->waiters) Assign(waiter.call.sequence, CallRole::kWaiting);
      AssignWork(log, hang->suspects, CallRole::kUnproved);
    } else if (const auto* unfinished = std::get_if<UnfinishedFinding>(&finding)) {
      AssignWork(log, unfinished->suspects, CallRole::kUnproved);
    } else if (const auto* check = std::get_if<CheckFinding>(&finding)) {
      AssignWork(log, check->suspects, CallRole::kSuspect);
    }
  }
}

CallRole CallRoles::Of(const log::Event& event) const {
  const auto assigned = by_sequence_.find(event.sequence);
  if (assigned != by_sequence_.end()) return assigned->second;
  return !HasReturned(event) ? CallRole::kOpen
         : HasFailed(event)  ? CallRole::kFailed
                             : CallRole::kNone;
}

void CallRoles::Assign(uint64_t sequence, CallRole role) {
  CallRole& known = by_sequence_[sequence];
  known = std::max(known, role);
}

// A suspect stands for all its repeats, and a node of a graph for that graph's launches.
void CallRoles::AssignWork(const log::Snapshot& log, const std::vector<diagnose::Suspect>& suspects,
                           CallRole role) {
  std::map<std::tuple<uint32_t, Op, log::Ref, log::Site>, log::Unfinished> repeated;
  for (const diagnose::Suspect& suspect : suspects) {
    const log::Unfinished& calls = suspect.calls;
    const log::Event& shown = calls.shown;
    Assign(shown.sequence, role);
    if (calls.count <= 1) continue;
    repeated[calls.nodes != 0 ? std::tuple(shown.stream, Op::kGraphLaunch, log::kNone, calls.replay)
                              : std::tuple(shown.stream, shown.op, shown.kernel, shown.site)] =
        calls;
  }
  for (const log::Event& event : log.events) {
    const auto found = repeated.find({event.stream, event.op, event.kernel, event.site});
    if (found == repeated.end() || (event.flags & (log::kNoSuspect | log::kCaptured)) != 0)
      continue;
    log::Unfinished& calls = found->second;
    const bool among = IsLaunch(event.op)
                           ? event.launch >= calls.first_launch && event.launch <= calls.last_launch
                           : event.sequence >= calls.shown.sequence;
    if (!among || calls.count == 0) continue;
    --calls.count;
    Assign(event.sequence, role);
  }
}

}  // namespace gpuguard::render
