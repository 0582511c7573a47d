#include "analysis/diagnose/triage.h"

#include <algorithm>
#include <cmath>
#include <variant>

#include "analysis/diagnose/diagnose.h"
#include "analysis/diagnose/fingerprint.h"
#include "analysis/diagnose/member.h"
#include "analysis/diagnose/summary.h"
#include "base/text.h"
#include "log/runs.h"

namespace gpuguard::diagnose {
namespace {

// A hotspot has so many of a bug's runs, and such a share of them, and chance would give it those
// no more often than this.
constexpr uint64_t kFewestHits = 3;
constexpr uint64_t kHotspotPercent = 80;
constexpr double kHotspotChance = 0.0501;

// "train.py", whatever its folder, its interpreter and its arguments.
std::string ProgramOf(const log::Identity& process) {
  const std::vector<std::string> words = Words(process.command, " '");
  if (words.empty()) return {};
  const std::string_view first = BaseName(words[0]);
  for (size_t i = 1; i < words.size() && first.starts_with("python"); ++i) {
    if (words[i - 1] == "-m" || words[i].ends_with(".py")) return std::string(BaseName(words[i]));
  }
  return std::string(first);
}

std::string GpuOf(const Finding& finding, const log::Snapshot& log) {
  const auto* fault = std::get_if<FaultFinding>(&finding);
  return log::GpuUuid(fault != nullptr ? fault->reporter : Summarise(finding).subject, log);
}

// Of a leak or a misuse, the machine is no likely cause.
bool MayDependOnMachine(const Bug& bug) {
  return bug.kind == "fault" || bug.kind == "hang" || bug.kind == "oom";
}

// A bound on the chance that `hits` of `draws` fall among `here` of `all` uses: some `hits` of the
// draws must all do so.
double ChanceOf(uint64_t hits, uint64_t draws, uint64_t here, uint64_t all) {
  const auto log_of = [](uint64_t number) { return std::log(static_cast<double>(number)); };
  double sum = 0;
  for (uint64_t i = 0; i < hits; ++i) {
    sum += log_of(draws - i) - log_of(hits - i) + log_of(here - i) - log_of(all - i);
  }
  return std::exp(sum);
}

}  // namespace

void Triage::Uses::Add(const std::string& place, uint64_t run) {
  Tally& tally = places[place];
  total -= tally.runs;
  tally.Add(run);
  total += tally.runs;
}

void Triage::Learn(Entry& entry, const Finding& finding, const log::Snapshot& log,
                   const Describe& describe) {
  Bug& bug = entry.bug;
  const Summary summary = Summarise(finding);
  const auto* fault = std::get_if<FaultFinding>(&finding);
  const bool certain = summary.certain && log.damage.empty();
  const bool knows_kernel = fault != nullptr && fault->kernel_proof != Proof::kNone;
  if (fault != nullptr) {
    if (!knows_kernel && !fault->hardware) ++bug.unproved;
    std::set<std::string> kernels;
    for (const Suspect& suspect : fault->suspects) {
      const std::string kernel = log.heap.Bytes(suspect.calls.shown.kernel);
      if (!kernel.empty() && kernels.insert(kernel).second && entry.certainty < 0) {
        bug.common_suspects.push_back(kernel);
      }
    }
    const size_t gone = std::erase_if(
        bug.common_suspects, [&](const auto& kernel) { return !kernels.contains(kernel); });
    if (gone != 0 || kernels.size() != bug.common_suspects.size()) bug.suspects_vary = true;
  }
  const int certainty = certain ? 2 : knows_kernel ? 1 : 0;
  if (certainty <= entry.certainty) return;
  entry.certainty = certainty;
  if (certainty != 0) bug.common_suspects.clear();
  bug.kind = summary.kind;
  bug.error = summary.error;
  bug.hardware_error = fault != nullptr && fault->hardware;
  bug.example = describe(finding);
  bug.example.log = log.path;
  bug.example.certain = certain;
}

void Triage::Add(const log::Snapshot& log, std::span<const Finding> findings,
                 const Describe& describe) {
  const Member member = MemberOf(log, findings);
  const log::Identity& process = member.identity;
  const std::string program = ProgramOf(process);
  fleet_.logs.Add(run_);
  hosts_.insert(process.host);
  host_uses_[program].Add(process.host, run_);
  Uses& gpus = gpu_uses_[program];
  for (const auto& of_vendor : log.header.gpu_uuids) {
    for (const log::Ref uuid : of_vendor) {
      if (const std::string name = log.heap.Text(uuid); !name.empty()) gpus.Add(name, run_);
    }
  }
  const bool failed = member.role == Role::kFailed;
  a_rank_failed_ = a_rank_failed_ || (failed && !member.minor && process.rank >= 0);

  std::set<const Entry*> seen;
  for (size_t i = 0; i < findings.size(); ++i) {
    const Finding& finding = findings[i];
    Entry& entry = entries_[Fingerprint(finding, log)];
    if (!seen.insert(&entry).second) continue;
    Learn(entry, finding, log, describe);
    const bool fatal = failed ? i == member.failure : std::holds_alternative<HangFinding>(finding);
    Sighting sighting{&entry, process, GpuOf(finding, log), TimeOf(finding), fatal};
    if (IsWait(finding) && process.rank >= 0) {
      waits_.push_back(std::move(sighting));
    } else {
      Record(sighting);
    }
  }
}

void Triage::Record(const Sighting& sighting) const {
  Bug& bug = sighting.entry->bug;
  const log::Identity& process = sighting.process;
  const int32_t rank = process.world_size != 1 ? process.rank : -1;
  bug.only_rank = bug.total.processes == 0 || bug.only_rank == rank ? rank : -1;
  bug.total.Add(run_);
  bug.first_ns = std::min(bug.first_ns, sighting.time_ns);
  bug.last_ns = std::max(bug.last_ns, sighting.time_ns);
  bug.programs[ProgramOf(process)].Add(run_);
  bug.hosts[process.host].Add(run_);
  if (!process.job.empty()) bug.jobs[process.job].Add(run_);
  if (!sighting.gpu.empty()) bug.gpus[sighting.gpu].Add(run_);
  if (sighting.fatal) {
    bug.repeats[{process.job, process.job.empty() ? process.command : ""}].Add(run_);
  }
}

void Triage::EndRun() {
  if (a_rank_failed_) {
    fleet_.bystanders += waits_.size();
  } else {
    for (const Sighting& wait : waits_) Record(wait);
  }
  waits_.clear();
  a_rank_failed_ = false;
  ++run_;
}

// That a bug is seen in one place only says nothing unless its program has run well in others.
std::optional<Hotspot> Triage::FindHotspot(const Tallies& hits, const Bug& bug,
                                           const UsesByProgram& uses) {
  if (hits.empty()) return std::nullopt;
  const auto& [name, most] =
      *std::ranges::max_element(hits, {}, [](const auto& place) { return place.second.runs; });
  uint64_t all_hits = 0;
  for (const auto& [place, tally] : hits) all_hits += tally.runs;
  uint64_t here = 0;
  uint64_t all = 0;
  for (const auto& [program, tally] : bug.programs) {
    const Uses& its = uses.at(program);
    all += its.total;
    if (const auto place = its.places.find(name); place != its.places.end()) {
      here += place->second.runs;
    }
  }
  if (name == log::kLostText || most.runs < kFewestHits ||
      most.runs * 100 < all_hits * kHotspotPercent ||
      ChanceOf(most.runs, all_hits, here, all) > kHotspotChance) {
    return std::nullopt;
  }
  return Hotspot{name, most.runs, all - here, all_hits - most.runs};
}

Fleet Triage::Finish() && {
  for (auto& [fingerprint, entry] : entries_) {
    Bug& bug = entry.bug;
    if (bug.total.processes == 0) continue;
    bug.fingerprint = fingerprint;
    std::erase_if(bug.repeats, [](const auto& job) { return job.second.runs < 2; });
    if (MayDependOnMachine(bug)) {
      bug.hot_gpu = FindHotspot(bug.gpus, bug, gpu_uses_);
      bug.hot_host = FindHotspot(bug.hosts, bug, host_uses_);
    }
    fleet_.bugs.push_back(std::move(bug));
  }
  std::ranges::stable_sort(fleet_.bugs, std::greater{}, [](const Bug& bug) {
    return std::pair(bug.total.processes, bug.last_ns);
  });
  fleet_.hosts = hosts_.size();
  return std::move(fleet_);
}

}  // namespace gpuguard::diagnose
