#include "analysis/diagnose/anchor.h"

#include <algorithm>
#include <optional>
#include <tuple>

#include "analysis/diagnose/ranking.h"
#include "base/status.h"
#include "base/text.h"
#include "model/parameters.h"

namespace gpuguard::diagnose {
namespace {

// Collectives are queued from other threads and streams, as copies often are.
auto AgeOrder(const Suspect& suspect, const log::HeapView& heap) {
  const log::Unfinished& calls = suspect.calls;
  return std::tuple(!IsLaunch(calls.shown.op), IsCollective(heap.Text(calls.shown.kernel)),
                    calls.seemed_finished != 0, calls.first_launch, calls.node,
                    calls.shown.sequence);
}

// A faulting address and a new shape vary with the data, and a struct may hold stale pointers.
bool IsMarked(const Suspect& suspect, int status) {
  return suspect.calls.shown.status != kSuccess ||
         std::ranges::any_of(suspect.hints, [status](const log::Hint& hint) {
           return hint.in_struct == 0 && WeightOf(hint, status) >= kStrong;
         });
}

bool IsPoll(const log::Event& call) {
  return call.op == Op::kStreamQuery || call.op == Op::kEventQuery;
}

bool BlocksUntilAfter(const log::Event& call, uint32_t stream, const log::HeapView& heap) {
  if (call.op == Op::kDeviceSync || call.op == Op::kEventSync) return true;
  const bool blocks = call.op == Op::kStreamSync ||
                      (call.op == Op::kCopy && !Contains(heap.Text(call.api), "Async"));
  return blocks && (call.stream == stream || call.stream_type == log::StreamType::kLegacy);
}

// What a query proves depends on when it is made, as by NCCL's watchdog. This goes back from a
// suspect to the first launch on its stream, or the first of one kernel, since the last call that
// blocked. Nothing if the log does not reach so far.
std::optional<log::Event> FirstSinceWait(const log::Unfinished& suspect, bool same_kernel,
                                         const log::Snapshot& log) {
  const uint32_t stream = suspect.shown.stream;
  const auto is_its = [&](const log::Event& call) { return call.launch == suspect.first_launch; };
  auto call = std::find_if(log.events.rbegin(), log.events.rend(), is_its);
  if (call == log.events.rend()) return std::nullopt;
  const log::Event* first = &*call;
  uint32_t thread = call->thread;
  // Of older calls the log has only some.
  const uint64_t whole_after = log.header.sections[log::kEvents].dropped;
  for (; call != log.events.rend() && call->sequence > whole_after; ++call) {
    if (call->thread == thread && BlocksUntilAfter(*call, stream, log.heap)) return *first;
    if (!IsLaunch(call->op) || call->stream != stream ||
        (call->flags & (log::kCaptured | log::kNoSuspect)) != 0) {
      continue;
    }
    thread = call->thread;
    if (!same_kernel || call->kernel == suspect.shown.kernel) first = &*call;
  }
  return whole_after == 0 && log.events[0].sequence == 1 ? std::optional(*first) : std::nullopt;
}

}  // namespace

log::Event AnchorOf(const std::vector<Suspect>& suspects, const log::Event& otherwise,
                    const log::HeapView& heap) {
  if (suspects.empty()) return otherwise;
  const auto order = [&heap](const Suspect& suspect) { return AgeOrder(suspect, heap); };
  return std::ranges::min_element(suspects, {}, order)->calls.shown;
}

log::Event AnchorOf(const FaultFinding& fault, const log::Snapshot& log) {
  const log::Event& reporter = fault.reporter;
  if (fault.suspects.empty()) return reporter;
  const auto has_the_assert = [&](const Suspect& one) {
    return fault.gpu.assertion &&
           fault.gpu.PointsTo(log.heap.Text(one.calls.shown.kernel)) != Likeness::kNone;
  };
  const Suspect& oldest = *std::ranges::min_element(fault.suspects, {}, [&](const Suspect& one) {
    const int device = one.calls.shown.device;
    const bool elsewhere = reporter.device >= 0 && device >= 0 && device != reporter.device;
    return std::tuple(!has_the_assert(one), !IsMarked(one, reporter.status), elsewhere,
                      AgeOrder(one, log.heap));
  });
  const log::Unfinished& calls = oldest.calls;
  // The GPU names a kernel, and which of its launches are left is still a matter of timing.
  const bool by_gpu = fault.kernel_proof == Proof::kGpu || has_the_assert(oldest);
  const bool settled = by_gpu ? calls.nodes != 0 : fault.proof != Proof::kNone;
  if (settled || IsMarked(oldest, reporter.status) || !IsLaunch(calls.shown.op) ||
      log.header.markers_setting != log::kNone || std::ranges::none_of(log.events, IsPoll)) {
    return calls.shown;
  }
  return FirstSinceWait(calls, by_gpu, log).value_or(calls.shown);
}

}  // namespace gpuguard::diagnose
