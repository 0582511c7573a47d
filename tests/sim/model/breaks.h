// The assumptions that SIMGPU_BREAK can break, to show that the self-test notices. The static
// runtime links no model, so this is all in the header.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace gpuguard::sim {

// In the order of kBreakNames. docs/simulator.md says what each does.
enum class Break {
  kEarlyFinish,
  kSilentFaults,
  kLateFaults,
  kWipedPins,
  kLostWrites,
  kSlowWrites,
  kLostSets,
  kBlindQueries,
  kEarlyCopies,
  kUnorderedStreams,
  kNoCurrentDevice,
  kWrongLayouts,
  kUnknownVariables,
  kHugeIsInvalid,
  kStrictCapture,
  kOpaqueGraphs,
  kNoHostSetNodes,
  kFixedSetNodes,
  kPairingByAge,
  kRuntimeSelfCheck,
  kPrivateRoute,
  kNoErrorStates,
  kOtherFunctions,
  kWrongAddress,
  kUnclaimedFaults,
};

inline constexpr std::string_view kBreakNames[] = {
    "early-finish",      "silent-faults",     "late-faults",       "wiped-pins",
    "lost-writes",       "slow-writes",       "lost-sets",         "blind-queries",
    "early-copies",      "unordered-streams", "no-current-device", "wrong-layouts",
    "unknown-variables", "huge-is-invalid",   "strict-capture",    "opaque-graphs",
    "no-host-set-nodes", "fixed-set-nodes",   "pairing-by-age",    "runtime-self-check",
    "private-route",     "no-error-states",   "other-functions",   "wrong-address",
    "unclaimed-faults",
};

inline int ChosenBreak() {
  const char* name = std::getenv("SIMGPU_BREAK");
  if (name == nullptr || *name == '\0') return -1;
  const auto* found = std::ranges::find(kBreakNames, name);
  if (found != std::end(kBreakNames)) return static_cast<int>(found - kBreakNames);
  std::fprintf(stderr, "simulated GPU: SIMGPU_BREAK cannot be '%s'\n", name);
  std::abort();
}

// Keeps no guarded static, which a fork could catch half made.
inline bool Broken(Break which) {
  constexpr int kUnread = -2;
  static constinit std::atomic<int> chosen = kUnread;
  if (chosen == kUnread) chosen = ChosenBreak();
  return chosen == static_cast<int>(which);
}

}  // namespace gpuguard::sim
