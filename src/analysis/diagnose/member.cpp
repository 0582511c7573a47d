#include "analysis/diagnose/member.h"

#include <algorithm>
#include <csignal>
#include <tuple>

#include "analysis/diagnose/diagnose.h"
#include "model/parameters.h"

namespace gpuguard::diagnose {
namespace {

// Whether real work followed the finding. A search for the largest batch size, for one, runs out
// of memory on purpose.
bool Survived(const Finding& finding, const log::Snapshot& log, const log::Identity& identity) {
  if (std::holds_alternative<LeakFinding>(finding)) return true;
  if (const auto* oom = std::get_if<OomFinding>(&finding); oom != nullptr && oom->caught)
    return true;
  if (!std::holds_alternative<OomFinding>(finding) &&
      !std::holds_alternative<MisuseFinding>(finding)) {
    return false;
  }
  const uint64_t time_ns = TimeOf(finding);
  const auto launches = std::ranges::count_if(log.events, [&](const log::Event& event) {
    return IsLaunch(event.op) && event.status == 0 && event.start_ns > time_ns;
  });
  return static_cast<uint64_t>(launches) >=
         (identity.exit_status == 0 && log.header.fault.frozen == 0 ? 1 : log::kLaunchesOfRealWork);
}

// As a shell reports it, and as handlers of these signals exit by convention.
bool StandsForSignal(int status) {
  return status == 128 + SIGTERM || status == 128 + SIGINT || status == 128 + SIGHUP ||
         status == 128 + SIGKILL;
}

Role RoleByEnding(const log::Identity& identity) {
  if (identity.state == log::State::kRunning) return Role::kRunning;
  if (identity.state == log::State::kUnknown) return Role::kUnknown;
  const int status = identity.exit_status.value_or(0);
  if (identity.state == log::State::kVanished || StandsForSignal(status)) return Role::kKilled;
  return status != 0 ? Role::kErrorExit : Role::kFinished;
}

}  // namespace

std::string_view NameOf(Role role) {
  constexpr std::array<std::string_view, 8> kNames = {
      "failed", "error-exit", "waiting", "killed", "survived", "unknown", "running", "finished"};
  return kNames.at(static_cast<size_t>(role));
}

const log::Event* WaitingCall(const Finding& finding) {
  if (const auto* hang = std::get_if<HangFinding>(&finding)) return &hang->waiters.at(0).call;
  const auto* unfinished = std::get_if<UnfinishedFinding>(&finding);
  if (unfinished == nullptr) return nullptr;
  // A busy process is nearly always inside some call, such as a launch.
  const auto call = std::ranges::find_if(unfinished->open_calls, [](const log::Event& event) {
    using enum Op;
    return event.op == kDeviceSync || event.op == kStreamSync || event.op == kEventSync ||
           event.op == kCopy || event.op == kFree || event.op == kContextEnd;
  });
  return call != unfinished->open_calls.end() ? &*call : nullptr;
}

const log::Event* OpenCollective(const Finding& finding, const log::HeapView& heap) {
  std::span<const Suspect> suspects;
  if (const auto* hang = std::get_if<HangFinding>(&finding)) suspects = hang->suspects;
  if (const auto* rest = std::get_if<UnfinishedFinding>(&finding)) suspects = rest->suspects;
  const auto found = std::ranges::find_if(suspects, [&](const Suspect& suspect) {
    return IsCollective(heap.Text(suspect.calls.shown.kernel));
  });
  return found != suspects.end() ? &found->calls.shown : nullptr;
}

bool WasInterrupted(const log::Snapshot& log) {
  const log::Header& header = log.header;
  const log::State state = log::StateOf(log);
  if (state == log::State::kUnknown) return header.end_signal != 0;
  if (state != log::State::kExited) return state == log::State::kVanished;
  // A program's own watchdog, or its handler of a signal, gives up on a call in this way.
  return header.skipped_exit_handlers != 0 && header.origin.exit_status != 0 &&
         !OpenCalls(log).empty();
}

Member MemberOf(const log::Snapshot& log, std::span<const Finding> findings) {
  Member member;
  member.identity = log::IdentityOf(log);
  member.role = RoleByEnding(member.identity);
  if (!log.damage.empty()) member.role = std::min(member.role, Role::kUnknown);
  member.has_findings = !findings.empty();
  member.time_ns = log.header.last_ns;

  std::pair<bool, uint64_t> best(true, UINT64_MAX);
  for (size_t i = 0; i < findings.size(); ++i) {
    if (IsWait(findings[i])) {
      member.wait = i;
      continue;
    }
    const std::pair order(Survived(findings[i], log, member.identity), FailureOrder(findings[i]));
    if (order >= best) continue;
    best = order;
    member.failure = i;
  }
  if (member.wait) {
    const Finding& wait = findings[*member.wait];
    member.in_collective = OpenCollective(wait, log.heap) != nullptr;
    if (member.in_collective || WaitingCall(wait) != nullptr) member.role = Role::kWaiting;
  }
  const Role by_failure = best.first ? Role::kSurvived : Role::kFailed;
  if (member.failure && by_failure < member.role) {
    const Finding& failure = findings[*member.failure];
    member.role = by_failure;
    member.minor = std::holds_alternative<MisuseFinding>(failure) ||
                   std::holds_alternative<LeakFinding>(failure);
    member.time_ns = TimeOf(failure);
  }
  return member;
}

}  // namespace gpuguard::diagnose
