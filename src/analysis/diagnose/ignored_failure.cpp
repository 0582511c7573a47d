#include "analysis/diagnose/ignored_failure.h"

#include <algorithm>

#include "analysis/diagnose/ranking.h"

namespace gpuguard::diagnose {
namespace {

using enum log::HintKind;

// The newest before `work`; one of the same thread if there is any.
const log::Oom* FailureBefore(const log::Snapshot& log, const log::Event& work) {
  const auto closeness = [&](const log::Oom& oom) {
    return std::pair(oom.call.thread == work.thread, oom.call.sequence);
  };
  const log::Oom* found = nullptr;
  for (const log::Oom& oom : log.ooms) {
    if (LeavesBadPointer(oom) && oom.call.vendor == work.vendor &&
        oom.call.sequence < work.sequence &&
        (found == nullptr || closeness(oom) > closeness(*found))) {
      found = &oom;
    }
  }
  return found;
}

// A pointer that was the same in a launch that ran well is an optional argument.
const log::Hint* BadPointerOf(const Suspect& suspect) {
  for (const log::HintKind kind : {kNull, kUnknown}) {
    for (const log::Hint& hint : suspect.hints) {
      if (hint.kind == kind && hint.before != log::Before::kSame) return &hint;
    }
  }
  return nullptr;
}

bool HasOtherCause(const Suspect& suspect) {
  return std::ranges::any_of(suspect.hints, [](const log::Hint& hint) {
    return hint.before != log::Before::kSame &&
           (hint.kind == kFreed || hint.kind == kFreedSinceCapture || hint.kind == kNoPeerAccess);
  });
}

bool AddressRulesOut(const FaultFinding& fault) {
  if (fault.places.empty()) return false;
  const Place::Kind kind = fault.places[0].kind;
  return kind != Place::Kind::kNull && kind != Place::Kind::kLow && kind != Place::Kind::kUnknown;
}

}  // namespace

void TraceToIgnoredFailure(const log::Snapshot& log, FaultFinding& fault) {
  auto& suspects = fault.suspects;
  if (suspects.empty() || !Fits(kNull, fault.reporter.status) || HasOtherCause(suspects[0]) ||
      AddressRulesOut(fault)) {
    return;
  }
  for (auto suspect = suspects.begin(); suspect != suspects.end(); ++suspect) {
    const log::Oom* failure = FailureBefore(log, suspect->calls.shown);
    const log::Hint* pointer = BadPointerOf(*suspect);
    if (failure == nullptr || pointer == nullptr) continue;
    fault.ignored_failure = {failure->call, *pointer};
    suspect->weight += kGotFailedPointer;
    suspect->evidence.emplace(suspect->evidence.begin(), "launched after an allocation failed");
    std::rotate(suspects.begin(), suspect, suspect + 1);
    return;
  }
  // The pointer may have reached the kernel in a struct, or through memory.
  for (const Suspect& suspect : suspects) {
    if (const log::Oom* failure = FailureBefore(log, suspect.calls.shown)) {
      fault.ignored_failure = {failure->call, std::nullopt};
      return;
    }
  }
}

}  // namespace gpuguard::diagnose
