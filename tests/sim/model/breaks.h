// The assumptions that SIMGPU_BREAK can break, to show that the self-test notices. The static
// runtime links no model, so this is all in the header.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace gpuguard::sim {

// In the order of kBreakNames. The first four hold for both vendors, and the rest for CUDA unless
// they say HIP.
enum class Break {
  kEarlyFinish,       // A kernel counts as finished when it first sleeps.
  kSilentFaults,      // A fault is never reported.
  kLateFaults,        // A fault is reported only once work behind it has run.
  kWipedPins,         // A fault zeroes registered host memory.
  kLostWrites,        // A stream write never lands.
  kSlowWrites,        // A stream write takes 1 ms.
  kLostSets,          // A set changes nothing.
  kBlindQueries,      // A query takes a fault for success.
  kEarlyCopies,       // A copy to the GPU does not block.
  kUnorderedStreams,  // The legacy stream and blocking streams do not wait for each other.
  kNoCurrentDevice,   // cuCtxGetDevice gives 801.
  kWrongLayouts,      // Every parameter is said to have one byte.
  kUnknownVariables,  // Pointer queries know no __device__ variable.
  kHugeIsInvalid,     // A size beyond the GPU's memory gives 1.
  kStrictCapture,     // A thread's relaxed capture mode is ignored.
  kOpaqueGraphs,      // cuGraphGetNodes gives 801.
  kNoHostSetNodes,    // A memset node for host memory cannot be added.
  kFixedSetNodes,     // A memset node for host memory cannot be updated.
  kPairingByAge,      // An update pairs nodes in the order of their making.
  kRuntimeSelfCheck,  // The runtime gives 103 if a pointer that it fetched is not the driver's.
  kPrivateRoute,      // The runtime fetches its pointers by an export table.
  kNoErrorStates,     // The driver does not ask the kernel driver about a fault.
  kOtherFunctions,    // A CUfunction holds a wrong address for its code.
  kLostDumps,         // A core dump that is armed is never written.
  kWrongAddress,      // HIP: a fault is reported at address 0.
  kUnclaimedFaults,   // HIP: a fault aborts though a handler claimed it.
};

inline constexpr std::string_view kBreakNames[] = {
    "early-finish",      "silent-faults",     "late-faults",       "wiped-pins",
    "lost-writes",       "slow-writes",       "lost-sets",         "blind-queries",
    "early-copies",      "unordered-streams", "no-current-device", "wrong-layouts",
    "unknown-variables", "huge-is-invalid",   "strict-capture",    "opaque-graphs",
    "no-host-set-nodes", "fixed-set-nodes",   "pairing-by-age",    "runtime-self-check",
    "private-route",     "no-error-states",   "other-functions",   "lost-dumps",
    "wrong-address",     "unclaimed-faults",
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
