#include "analysis/render/html/window.h"

#include <algorithm>
#include <map>

namespace gpuguard::render::html {
namespace {

constexpr size_t kCallsBefore = 200;
constexpr size_t kCallsAfter = 20;
constexpr size_t kNearBefore = 6;
constexpr size_t kNearAfter = 2;
constexpr size_t kKeySuspects = 3;
constexpr size_t kMostKeyCalls = 24;

// The calls that the findings name, which the ring may no longer hold.
std::vector<log::Event> KeyCalls(const std::vector<diagnose::Finding>& findings) {
  std::vector<log::Event> calls;
  const auto add = [&calls](const auto& which) {
    if constexpr (requires { which.suspects; }) {
      for (size_t i = 0; i < std::min(which.suspects.size(), kKeySuspects); ++i) {
        calls.push_back(which.suspects[i].calls.shown);
      }
    }
    if constexpr (requires { which.waiters; }) {
      for (const diagnose::Waiter& waiter : which.waiters) calls.push_back(waiter.call);
    }
    if constexpr (requires { which.misuse; }) calls.push_back(which.misuse.cause);
  };
  for (const diagnose::Finding& finding : findings) {
    if (const log::Event* call = CallOf(finding)) calls.push_back(*call);
    std::visit(add, finding);
  }
  std::erase_if(calls, [](const log::Event& call) { return call.sequence == 0; });
  calls.resize(std::min(calls.size(), kMostKeyCalls));
  return calls;
}

void AddWaits(const diagnose::HangFinding& hang, std::map<uint64_t, ShownCall>& calls) {
  for (const diagnose::Waiter& waiter : hang.waiters) {
    const auto found = calls.find(waiter.call.sequence);
    if (found == calls.end()) continue;
    found->second.end_ns = std::max(found->second.end_ns, waiter.since_ns + waiter.waited_ns);
  }
}

}  // namespace

std::optional<uint64_t> FailureTime(const std::vector<diagnose::Finding>& findings) {
  if (findings.empty() || std::holds_alternative<diagnose::LeakFinding>(findings[0])) return {};
  return KnownUntil(findings[0]);
}

Window ChooseWindow(const log::Snapshot& log, const std::vector<diagnose::Finding>& findings) {
  using namespace diagnose;
  Window window;
  if (log.events.empty()) return window;
  window.failure_ns = FailureTime(findings);
  const log::Event* named = window.failure_ns ? CallOf(findings[0]) : nullptr;
  const log::Event& middle = named != nullptr && named->sequence != 0 ? *named : log.events.back();
  window.zero_ns = middle.start_ns;
  window.zero_sequence = middle.sequence;

  std::map<uint64_t, ShownCall> calls;
  const auto find = [&log](uint64_t sequence) -> size_t {
    return std::ranges::lower_bound(log.events, sequence, {}, &log::Event::sequence) -
           log.events.begin();
  };
  const size_t at = find(middle.sequence);
  const size_t end = std::min(at + kCallsAfter + 1, log.events.size());
  for (size_t i = at - std::min(at, kCallsBefore); i < end; ++i) {
    const bool near = i + kNearBefore >= at && i <= at + kNearAfter;
    calls[log.events[i].sequence] = {.event = log.events[i], .near = near};
  }
  for (const log::Event& call : KeyCalls(findings)) {
    const size_t kept = find(call.sequence);
    const bool is_kept = kept < log.events.size() && log.events[kept].sequence == call.sequence;
    calls[call.sequence] = {.event = is_kept ? log.events[kept] : call, .key = true, .near = true};
  }

  const CallRoles roles(log, findings);
  for (auto& [sequence, call] : calls) {
    call.role = roles.Of(call.event);
    const uint64_t seen_ns = log.running ? log.read_ns : log.header.last_ns;
    call.end_ns =
        std::max(call.event.start_ns, HasReturned(call.event) ? call.event.end_ns : seen_ns);
  }
  for (const Finding& finding : findings) {
    const auto* hang = std::get_if<HangFinding>(&finding);
    if (hang != nullptr) AddWaits(*hang, calls);
    if (hang != nullptr || std::holds_alternative<FaultFinding>(finding) ||
        std::holds_alternative<UnfinishedFinding>(finding)) {
      window.unproved_until_ns = window.unproved_until_ns.value_or(KnownUntil(finding));
    }
  }
  for (const auto& [sequence, call] : calls) window.calls.push_back(call);
  return window;
}

}  // namespace gpuguard::render::html
