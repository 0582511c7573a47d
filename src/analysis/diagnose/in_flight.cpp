#include "analysis/diagnose/in_flight.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>

#include "analysis/diagnose/gpu_evidence.h"
#include "analysis/diagnose/layers.h"
#include "analysis/diagnose/ranking.h"
#include "log/markers.h"
#include "log/unfinished.h"

namespace gpuguard::diagnose {
namespace {

using enum Op;

constexpr size_t kMostHints = 4;
// Where a fault may have been swallowed: how much of the newest finished work is suspected again,
// and how many older launches of the kernel that the GPU points to.
constexpr size_t kReopenedCalls = 64;
constexpr size_t kReopenedLaunches = 16;

// The marker that `work` cannot overtake, or 0.
uint64_t GateOf(const log::Event& work) {
  if ((work.flags & log::kBehindStartMarker) != 0) return log::StartMarker(work.ordinal - 1);
  return (work.flags & log::kBehindEndMarker) != 0 ? log::EndMarker(work.ordinal - 1) : 0;
}

// Which of one stream's unproved work may have begun, going by its marker. It is given that work
// oldest first.
class Front {
 public:
  bool MayHaveBegun(const log::Event& work, uint64_t landed) {
    held_ = held_ || landed < GateOf(work);
    const bool begun = !held_ || (work.flags & log::kAnyOrder) != 0 ||
                       ((work.flags & log::kProgrammatic) != 0 && !last_kernel_held_);
    if (IsLaunch(work.op) && (work.flags & log::kNoSuspect) == 0) last_kernel_held_ = !begun;
    return begun;
  }

 private:
  bool held_ = false;
  bool last_kernel_held_ = false;
};

// For each node, whether it has begun and not finished, for all that the markers tell.
std::vector<bool> MayBeRunning(const log::Graph& graph, std::span<const char> markers) {
  const size_t count = graph.nodes.size();
  const bool marked = graph.first_flag != 0 && graph.first_flag + count <= markers.size();
  std::vector<bool> running(count);
  std::vector<bool> holds_back(count);
  for (size_t i = 0; i < count; ++i) {
    const log::Node& node = graph.nodes[i];
    const bool has_marker = marked && (node.record.node_flags & log::kFromDevice) == 0;
    const bool unfinished =
        IsWork(node.record.op) && (!has_marker || markers[graph.first_flag + i] == 0);
    const bool waiting =
        marked && std::ranges::any_of(node.after, [&](uint32_t at) { return holds_back[at]; });
    running[i] = unfinished && !waiting;
    holds_back[i] = unfinished || waiting;
  }
  return running;
}

log::Unfinished OneCall(const log::Event& work) {
  return {.shown = work,
          .count = 1,
          .first_launch = work.launch,
          .last_launch = work.launch,
          .replay = {}};
}

class Search {
 public:
  Search(const log::Snapshot& log, const log::Event* reporter, const HostMemory& host,
         Markers markers)
      : log_(log),
        stale_(markers == Markers::kStale),
        swallowed_(reporter != nullptr && reporter->vendor == Vendor::kCuda && !stale_ &&
                   MayHaveSwallowedFault(log)),
        reporter_(reporter),
        status_(reporter != nullptr ? reporter->status : 0),
        examiner_(log, status_, host) {}

  InFlight Run();

 private:
  struct Fold {
    Suspect suspect;
    int weight = -1;
    uint64_t fixed_at = 0;
    std::pair<uint64_t, uint32_t> oldest{UINT64_MAX, 0};  // A sequence number, and a node.
  };
  // Launches of one graph from one site.
  struct Replays {
    log::Unfinished newest;
    uint64_t oldest = 0;
  };

  bool Matters(Vendor vendor) const { return reporter_ == nullptr || reporter_->vendor == vendor; }
  void ReadMarkers();
  std::vector<const log::Event*> SortOutEvents();
  void Add(Suspect suspect, uint64_t oldest, uint64_t fixed_at);
  void AddNodes(const Replays& replays);
  void AddLaunchOrCopy(const log::Unfinished& one);
  void ReopenFinishedWork();

  const log::Snapshot& log_;
  const bool stale_;
  const bool swallowed_;
  const log::Event* reporter_;
  const int status_;
  Examiner examiner_;
  std::vector<log::Stream> streams_;
  std::unordered_map<uint32_t, uint64_t> landed_;
  // The newest finished launch of each kernel from each site, and under no site from any.
  std::map<std::pair<log::Ref, log::Site>, const log::Event*> finished_;
  std::vector<const log::Event*> seemed_finished_;  // In place of those, if `swallowed_`.
  std::map<std::tuple<log::Ref, Op, log::Ref, log::Site, log::Site, uint32_t, int>, Fold> folds_;
};

void Search::ReadMarkers() {
  const auto table = log_.Table<log::Stream>(log::kStreams);
  streams_.assign(table.begin(), table.end());
  for (size_t slot = 0; slot < streams_.size(); ++slot) {
    log::Stream& stream = streams_[slot];
    if (const auto marker = log::LandedMarker(log_.markers, stream, slot)) {
      if (!stale_) landed_[stream.id] = *marker;
      stream.proved = std::max(stream.proved, log::OrdinalOf(*marker));
    }
  }
}

// Gives the unproved work, oldest first.
std::vector<const log::Event*> Search::SortOutEvents() {
  using Parts = std::vector<std::span<const log::Event>>;
  const Parts parts = !log_.events.empty() ? Parts{log_.events}
                                           : Parts{log_.Table<log::Event>(log::kHeld),
                                                   log_.Table<log::Event>(log::kEvents)};
  std::vector<const log::Event*> unproved;
  for (const auto part : parts) {
    for (const log::Event& event : part) {
      if (event.sequence == 0 || !Matters(event.vendor)) continue;
      if (log::IsUnproved(event, streams_) || (event.flags & log::kMayHaveRun) != 0) {
        unproved.push_back(&event);
      } else if (!IsWork(event.op) || (event.flags & (log::kCaptured | log::kNoSuspect)) != 0) {
        continue;
      } else if (swallowed_) {
        seemed_finished_.push_back(&event);
      } else if (event.op == kLaunch) {
        for (const log::Site site : {event.site, log::Site()}) {
          const log::Event*& newest = finished_[{event.kernel, site}];
          if (newest == nullptr || newest->sequence < event.sequence) newest = &event;
        }
      }
    }
  }
  std::ranges::sort(unproved, {}, &log::Event::sequence);
  return unproved;
}

void Search::Add(Suspect suspect, uint64_t oldest, uint64_t fixed_at) {
  const log::Unfinished calls = suspect.calls;
  const log::Event& work = calls.shown;
  if (work.op == kLaunch) {
    auto finished = finished_.find({work.kernel, work.site});
    if (finished == finished_.end()) finished = finished_.find({work.kernel, {}});
    suspect.hints = examiner_.Examine(work, suspect.arguments, fixed_at,
                                      finished != finished_.end() ? finished->second : nullptr);
    std::ranges::stable_sort(suspect.hints, std::greater{},
                             [this](const log::Hint& hint) { return WeightOf(hint, status_); });
    suspect.hints.resize(std::min(suspect.hints.size(), kMostHints));
  }
  Fold& fold =
      folds_[{work.api, work.op, work.kernel, work.site, calls.replay, work.stream, work.status}];
  const log::Unfinished before = fold.suspect.calls;
  if (const int weight = WeightOf(work, suspect.hints, status_); weight > fold.weight) {
    fold.weight = weight;
    fold.fixed_at = fixed_at;
    fold.suspect = std::move(suspect);
  }
  log::Unfinished& all = fold.suspect.calls;
  all.count = before.count + calls.count;
  all.first_launch =
      before.count != 0 ? std::min(before.first_launch, calls.first_launch) : calls.first_launch;
  all.last_launch = std::max(before.last_launch, calls.last_launch);
  fold.oldest = std::min(fold.oldest, {oldest, calls.node});
}

void Search::AddNodes(const Replays& replays) {
  const log::Event& launch = replays.newest.shown;
  const std::optional<log::Graph> graph = log::GraphOf(launch, log_);
  if (!graph) return Add({replays.newest}, replays.oldest, 0);

  const std::vector<bool> running =
      MayBeRunning(*graph, stale_ || swallowed_ ? std::span<const char>() : log_.markers);
  log::Unfinished calls = replays.newest;
  calls.replay = launch.site;
  calls.replay_flags = launch.flags;
  calls.nodes =
      std::ranges::count_if(graph->nodes, [](const log::Node& n) { return IsWork(n.record.op); });
  for (size_t i = 0; i < running.size(); ++i) {
    const log::Node& node = graph->nodes[i];
    calls.node += IsWork(node.record.op) ? 1 : 0;
    if (!running[i]) continue;
    calls.shown = log::AsLaunched(node.record, launch);
    calls.node_flags = node.record.node_flags;
    Add({calls, node.arguments}, replays.oldest, node.record.sequence);
  }
}

void Search::AddLaunchOrCopy(const log::Unfinished& one) {
  const log::Event& work = one.shown;
  const auto arguments = work.op == kLaunch ? log_.details.ArgumentsOf(work) : std::nullopt;
  Add({one, arguments.value_or(log::Arguments())}, work.sequence, work.sequence);
}

// Newest first, so that of equals the newest is the one shown.
void Search::ReopenFinishedWork() {
  std::ranges::sort(seemed_finished_, std::greater{}, &log::Event::sequence);
  const GpuEvidence gpu = ReadGpuEvidence(log_);
  std::unordered_map<log::Ref, size_t> allowance;
  const auto is_named = [&](const log::Event& work) {
    if (work.op != kLaunch) return false;
    const auto [left, fresh] = allowance.try_emplace(work.kernel);
    if (fresh && gpu.PointsTo(log_.heap.Text(work.kernel)) != Likeness::kNone) {
      left->second = kReopenedLaunches;
    }
    if (left->second == 0) return false;
    --left->second;
    return true;
  };
  for (size_t age = 0; age < seemed_finished_.size(); ++age) {
    const log::Event& work = *seemed_finished_[age];
    if (!is_named(work) && age >= kReopenedCalls) continue;
    log::Unfinished one = OneCall(work);
    one.seemed_finished = 1;
    if (work.op == kGraphLaunch) {
      AddNodes({one, work.sequence});
    } else {
      AddLaunchOrCopy(one);
    }
  }
}

InFlight Search::Run() {
  ReadMarkers();
  std::unordered_map<uint32_t, Front> fronts;
  // For each stream, the first ordinal that has not begun, and how many events lie before it.
  std::unordered_map<uint32_t, uint64_t> not_begun;
  std::unordered_map<uint32_t, uint64_t> found;
  std::map<std::tuple<uint32_t, log::Ref, log::Site, uint32_t, int>, Replays> graphs;
  for (const log::Event* work : SortOutEvents()) {
    if (work->ordinal != 0) {
      const auto landed = landed_.find(work->stream);
      if (landed != landed_.end() && !fronts[work->stream].MayHaveBegun(*work, landed->second)) {
        not_begun.try_emplace(work->stream, work->ordinal);
        continue;
      }
      if (!not_begun.contains(work->stream)) ++found[work->stream];
    }
    if ((work->flags & log::kNoSuspect) != 0) continue;
    const log::Unfinished one = OneCall(*work);
    if (work->op != kGraphLaunch) {
      AddLaunchOrCopy(one);
      continue;
    }
    const auto [known, fresh] =
        graphs.try_emplace({work->details, work->api, work->site, work->stream, work->status},
                           Replays{one, work->sequence});
    if (fresh) continue;
    log::Unfinished& newest = known->second.newest;
    newest.shown = *work;
    newest.last_launch = work->launch;
    ++newest.count;
  }
  for (const auto& [key, replays] : graphs) AddNodes(replays);
  if (swallowed_) ReopenFinishedWork();

  InFlight result;
  for (const log::Stream& stream : streams_) {
    if (stream.id == 0 || !Matters(stream.vendor)) continue;
    const auto from = not_begun.find(stream.id);
    const uint64_t last = from != not_begun.end() ? from->second - 1 : stream.submitted;
    result.lost += last - std::min(last, stream.proved + found[stream.id]);
  }
  std::vector<Fold*> folds;
  folds.reserve(folds_.size());
  for (auto& [key, fold] : folds_) folds.push_back(&fold);
  std::ranges::stable_sort(folds, {}, &Fold::oldest);
  for (Fold* fold : folds) {
    Suspect& suspect = result.suspects.emplace_back(std::move(fold->suspect));
    if (suspect.calls.shown.op != kLaunch) continue;
    suspect.tensors =
        examiner_.Tensors(suspect.calls.shown, suspect.arguments, fold->fixed_at, suspect.hints);
  }
  FoldLayers(result.suspects, log_, status_);
  return result;
}

}  // namespace

InFlight FindInFlight(const log::Snapshot& log, const log::Event* reporter, const HostMemory& host,
                      Markers markers) {
  return Search(log, reporter, host, markers).Run();
}

}  // namespace gpuguard::diagnose
