#include <algorithm>
#include <map>

#include "analysis/render/event_text.h"
#include "analysis/render/finding_writer.h"
#include "model/parameters.h"

namespace gpuguard::render {
namespace {

using diagnose::HangFinding;
using diagnose::Suspect;
using diagnose::Waiter;

constexpr size_t kVerdictGroups = 8;
constexpr size_t kVerdictThreads = 4;

using Group = std::vector<const Waiter*>;

// The threads of a pool tend to wait at one place.
std::vector<Group> GroupByCall(const std::vector<Waiter>& waiters) {
  std::vector<Group> groups;
  std::map<std::tuple<log::Ref, log::Ref, log::Site, bool>, size_t> index;
  for (const Waiter& waiter : waiters) {
    const log::Event& call = waiter.call;
    const auto [known, fresh] =
        index.try_emplace({call.api, call.kernel, call.site, waiter.polls != 0}, groups.size());
    if (fresh) groups.emplace_back();
    groups[known->second].push_back(&waiter);
  }
  return groups;
}

std::string ThreadsText(const Group& group, bool full) {
  std::vector<std::string> ids;
  for (const Waiter* waiter : group) {
    if (full || ids.size() < kVerdictThreads) ids.push_back(Cat(waiter->call.thread));
  }
  return Cat(group.size() == 1 ? "Thread " : "Threads ", Join(ids, ", "),
             ids.size() < group.size() ? Cat(" and ", group.size() - ids.size(), " more") : "");
}

void WriteGroup(FindingWriter& out, const Group& group) {
  const Waiter& longest = *group[0];
  const log::Event& call = longest.call;
  std::vector<std::string> facts;
  if (call.op == Op::kLaunch) facts.push_back(WorkName(call, out.namer(), kVerdictNameWidth));
  if (group.size() == 1) {
    if (call.op == Op::kCopy && call.bytes != 0) facts.push_back(HumanBytes(call.bytes));
    if (std::string stream = StreamText(call); !stream.empty()) facts.push_back(std::move(stream));
    if (longest.polls != 0) facts.push_back(Cat(Count(longest.polls, "poll"), ", none ready"));
  }
  out.Item(ThreadsText(group, out.full()), longest.polls != 0 ? ": polling " : ": blocked in ",
           out.Api(call), longest.waited_ns != 0 ? " for " + HumanDuration(longest.waited_ns) : "")
      .aside = Join(facts, ", ");
  out.Site("called at", call);
}

// A bound, or 0 if unknown: registers and static shared memory can only make it fewer.
uint64_t MostResidentBlocks(const log::Event& launch, const log::Header& header) {
  const uint64_t threads = uint64_t{launch.block[0]} * launch.block[1] * launch.block[2];
  if (launch.op != Op::kLaunch || launch.vendor != Vendor::kCuda || threads == 0 ||
      launch.device < 0 || launch.device >= std::ssize(header.capacities)) {
    return 0;
  }
  const log::Capacity& gpu = header.capacities[launch.device];
  const uint64_t by_memory = (uint64_t{gpu.shared_kib} << 10) / std::max<uint64_t>(launch.bytes, 1);
  return gpu.multiprocessors * std::min({uint64_t{gpu.blocks}, gpu.threads / threads, by_memory});
}

// Most large grids are harmless, so this is said only of one that is the first in line.
void AdviseOnResidency(FindingWriter& out, const HangFinding& hang) {
  if (hang.suspects.empty()) return;
  const log::Event& launch = hang.suspects[0].calls.shown;
  const uint64_t blocks = uint64_t{launch.grid[0]} * launch.grid[1] * launch.grid[2];
  const uint64_t most = MostResidentBlocks(launch, out.log().header);
  if (most == 0 || blocks <= most) return;
  out.Item(WorkName(launch, out.namer(), kVerdictNameWidth), " has ", blocks,
           " blocks, and no more than ", most, " can be resident at once.");
  out.Item("If they wait for each other, that is a deadlock: size the grid with ",
           "cudaOccupancyMaxActiveBlocksPerMultiprocessor.");
}

void Advise(FindingWriter& out, const HangFinding& hang) {
  uint64_t launched = 0;
  bool collective = false;
  for (const Suspect& suspect : hang.suspects) {
    const log::Event& work = suspect.calls.shown;
    if (!IsLaunch(work.op) || (work.flags & log::kReturned) == 0) continue;
    ++launched;
    collective = collective || IsCollective(out.log().heap.Text(work.kernel));
  }
  const bool loading = std::ranges::any_of(hang.waiters, [](const Waiter& waiter) {
    return waiter.call.vendor == Vendor::kCuda &&
           (waiter.call.op == Op::kNameKernel || (waiter.call.flags & log::kFirstLaunch) != 0);
  });
  if (collective) out.Item("A collective waits for every rank, so the cause may be in another.");
  const std::string markers = out.log().heap.Text(out.log().header.markers_setting);
  if (loading && launched != 0) {
    out.Item("CUDA loads a kernel at its first use, and may wait for running kernels to do so.");
    out.NextStep("To load every kernel at the start, rerun with CUDA_MODULE_LOADING=EAGER");
  } else if (launched > 1 && (markers.empty() || markers == log::kAtTimes)) {
    out.NextStep("To see which of them is running, rerun with GPUGUARD_MARKERS=1");
  }
}

}  // namespace

void Write(FindingWriter& out, const HangFinding& hang) {
  if (hang.waiters.empty()) return;
  const Waiter& longest = hang.waiters[0];
  out.Headline(hang.watched ? Style::kFailure : Style::kWarning, longest.call.device,
               Cat(hang.watched ? "hang: " : "possible hang: ", out.Api(longest.call),
                   longest.polls != 0 ? " has shown no progress for " : " has not returned for ",
                   HumanDuration(longest.waited_ns)));
  const std::vector<Group> groups = GroupByCall(hang.waiters);
  const size_t shown = out.full() ? groups.size() : std::min(groups.size(), kVerdictGroups);
  for (const Group& group : std::span(groups).first(shown)) WriteGroup(out, group);
  if (shown < groups.size()) {
    out.Item("Threads wait at ", Count(groups.size() - shown, "more place"),
             "; the full report has them all.");
  }

  if (hang.suspects.empty()) {
    out.Item("No unfinished kernel is known. A host function, another process or the driver ",
             "may be the cause.");
  } else {
    out.Item("Not proved finished:");
    out.Suspects(hang.suspects);
  }
  for (const std::string& caveat : hang.caveats) out.Item(caveat);
  AdviseOnResidency(out, hang);
  Advise(out, hang);
  if (!hang.watched) {
    out.Item("Slow work looks the same. Without GPUGUARD_HANG, a wait is shown from ",
             HumanDuration(hang.limit_ns), " on.");
  }
  const log::State state = log::StateOf(out.log());
  if (out.full() && (state == log::State::kExited || state == log::State::kVanished)) {
    out.Item("The process ended before the wait did.");
  }
}

}  // namespace gpuguard::render
