#include <algorithm>
#include <set>

#include "analysis/render/advice.h"
#include "base/function_name.h"
#include "base/text.h"

namespace gpuguard::render {
namespace {

using diagnose::Suspect;

// Under a selector, sync mode cannot wait for the default stream of another GPU or thread.
bool SelectorCanWaitFor(const std::vector<Suspect>& suspects, const log::Snapshot& log) {
  constexpr uint64_t kLastDefaultHandle = 2;
  const auto is_default = [](const log::Stream& stream) {
    return stream.submitted != 0 && stream.handle <= kLastDefaultHandle;
  };
  // Markers hide work that the next run would have to wait for.
  if (log.header.markers_setting != log::kNone &&
      std::ranges::count_if(log.Table<log::Stream>(log::kStreams), is_default) > 1) {
    return false;
  }
  bool one_thread = true;
  bool per_thread = false;
  for (const Suspect& suspect : suspects) {
    const log::Event& work = suspect.calls.shown;
    if (work.device != suspects[0].calls.shown.device) return false;
    one_thread = one_thread && work.thread == suspects[0].calls.shown.thread;
    per_thread = per_thread || work.stream_type == log::StreamType::kPerThread;
  }
  return one_thread || !per_thread;
}

std::string ByName(const std::vector<Suspect>& suspects, const SiteNamer& namer) {
  constexpr size_t kLongest = 200;
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  std::set<std::string> names;
  for (const Suspect& suspect : suspects) {
    if (suspect.calls.shown.op != Op::kLaunch) continue;
    const std::string name = BareName(namer.KernelName(suspect.calls.shown.kernel));
    if (name.empty() || name.find_first_not_of(kPlain) != std::string::npos) return {};
    names.insert(name);
  }
  std::string list = Join({names.begin(), names.end()}, ",");
  // These would be read as a switch.
  for (const char* word : {"on", "off", "yes", "no", "true", "false"}) {
    if (list == word) return {};
  }
  return list.size() <= kLongest ? list : "";
}

// Launch numbers repeat on a rerun only if one thread launches. Autograd's thread does not count,
// since it runs while its caller waits.
std::string ByNumber(const std::vector<Suspect>& suspects) {
  std::set<uint32_t> threads;
  uint64_t first = UINT64_MAX;
  uint64_t last = 0;
  for (const Suspect& suspect : suspects) {
    const log::Unfinished& calls = suspect.calls;
    if (calls.shown.op != Op::kLaunch) continue;
    if ((calls.shown.flags & log::kPythonInferred) == 0) threads.insert(calls.shown.thread);
    first = std::min(first, calls.first_launch);
    last = std::max(last, calls.last_launch);
  }
  return threads.size() <= 1 ? Cat("launch:", first, '-', last) : "";
}

std::string ForGraphs(const std::vector<Suspect>& suspects, const log::Snapshot& log) {
  const auto cannot_be_marked = [](const Suspect& suspect) {
    return suspect.calls.shown.op == Op::kGraphLaunch ||
           (suspect.calls.node_flags & log::kCannotBeMarked) != 0;
  };
  // Give up only if no suspect can be marked: the cause may be one of those that can.
  if (std::ranges::all_of(suspects, cannot_be_marked)) return {};
  const bool one_stream = std::ranges::all_of(suspects, [&](const Suspect& suspect) {
    return suspect.calls.shown.stream == suspects[0].calls.shown.stream;
  });
  const std::string markers = log.heap.Text(log.header.markers_setting);
  const std::string sync = log.heap.Text(log.header.sync_setting);
  const bool marked = log.header.graph_markers != 0 && markers == "1";
  if (marked && (one_stream || sync == "1")) return {};
  // Markers or sync mode in this run may be what cleared the other streams, so keep sync mode on.
  const bool alone = one_stream && markers.empty() && sync.empty();
  return alone ? "GPUGUARD_GRAPH_MARKERS=1" : "GPUGUARD_GRAPH_MARKERS=1 GPUGUARD_SYNC=1";
}

}  // namespace

bool IsInGraph(const Suspect& suspect) {
  return suspect.calls.nodes != 0 || suspect.calls.shown.op == Op::kGraphLaunch;
}

bool CanRerunSettle(const diagnose::FaultFinding& fault, const log::Snapshot& log) {
  const bool has_dump = !fault.gpu.dump.empty();
  return !has_dump && !diagnose::MayHaveSwallowedFault(log);
}

std::string RerunSettings(const diagnose::FaultFinding& fault, const log::Snapshot& log,
                          const SiteNamer& namer) {
  if (fault.proof != diagnose::Proof::kNone || fault.hardware || fault.later) return {};
  if (!CanRerunSettle(fault, log)) return {};
  const std::vector<Suspect>& suspects = fault.suspects;
  if (std::ranges::any_of(suspects, IsInGraph)) return ForGraphs(suspects, log);

  const bool any_kernel = std::ranges::any_of(
      suspects, [](const Suspect& suspect) { return suspect.calls.shown.op == Op::kLaunch; });
  // If a selector was already set, it did not name the kernel, so advise syncing everything.
  const std::string in_force = log.heap.Text(log.header.sync_setting);
  if (in_force == "1" || (!any_kernel && log.header.fault.lost == 0)) return {};
  std::string selector;
  if (fault.caveats.empty() && in_force.empty() && SelectorCanWaitFor(suspects, log)) {
    selector = ByName(suspects, namer);
    if (selector.empty()) selector = ByNumber(suspects);
  }
  return "GPUGUARD_SYNC=" + (selector.empty() ? "1" : selector);
}

}  // namespace gpuguard::render
