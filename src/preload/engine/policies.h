#pragma once

#include "base/status.h"
#include "preload/engine/engine.h"
#include "preload/engine/process.h"

// Which policies care about a call, and the order in which they see it. A call that concerns none
// is only recorded.
namespace gpuguard::preload {

enum Policy : uint32_t {
  kSyncPolicy = 1,
  kMarkerPolicy = 2,
  kGraphPolicy = 4,
  kCheckPolicy = 8,
  kOomPolicy = 16,
  kMisusePolicy = 32,
  kCallbackPolicy = 64,
  kTracePolicy = 128,
  kRacePolicy = 256,
  kFencePolicy = 512,
};

// Whatever the settings are. Sync mode and markers may come on later, and must not miss these.
inline constexpr auto kPoliciesByOp = [] {
  std::array<uint8_t, 256> table{};
  for (size_t index = 0; index < table.size(); ++index) {
    const auto op = static_cast<Op>(index);
    if (SyncPolicy::EndangersQueries(op)) table[index] |= kSyncPolicy;
    if (MarkerPolicy::EndsPinning(op)) table[index] |= kMarkerPolicy;
    if (op == Op::kGraphLaunch || op == Op::kCaptureEnd) table[index] |= kGraphPolicy;
    if (CaptureWatch::Matters(op)) table[index] |= kMisusePolicy;
    if (op == Op::kLastError) table[index] |= kMisusePolicy | kOomPolicy;
  }
  return table;
}();

// Those that the settings give every call.
uint32_t StandingPolicies(Engine& engine, const ThreadState& thread);

inline uint32_t PoliciesAtEntry(const Engine& engine, const Call& call, const ThreadState& thread) {
  uint32_t policies = thread.standing_policies | kPoliciesByOp[static_cast<uint8_t>(call.api->op)];
  if (call.edit != GraphEdit::kNone) policies |= kGraphPolicy;
  if (call.callback != 0) policies |= kCallbackPolicy;
  if (!thread.pending_ooms.empty() || engine.ignored.Watches(call)) policies |= kOomPolicy;
  if (engine.tensor_failures.AwaitsLaunch()) policies |= kOomPolicy;
  if (!thread.last_error.empty()) policies |= kMisusePolicy;
  return policies;
}

inline uint32_t PoliciesAtReturn(const Engine& engine, const ThreadState& thread) {
  const log::Event& event = thread.event;
  uint32_t policies = thread.policies;
  if (event.status != kSuccess && event.status != kNotReady) policies |= kMisusePolicy | kOomPolicy;
  if ((event.flags & log::kCaptured) != 0) policies |= kGraphPolicy;
  if (!engine.misuses.HasMetGpu(event)) policies |= kMisusePolicy;
  return policies;
}

// In the order of a call. Each runs those in `thread.policies`.
void BeforeRecording(Engine& engine, const Call& call, ThreadState& thread, Change& change);
void BeforeCall(Engine& engine, const Call& call, ThreadState& thread, Change& change);
Next AfterCall(Engine& engine, const Call& call, ThreadState& thread);

}  // namespace gpuguard::preload
