#include "analysis/render/event_text.h"
#include "analysis/render/triage_text.h"
#include "base/function_name.h"

namespace gpuguard::render {
namespace {

Json TalliesJson(const diagnose::Tallies& tallies) {
  // The names are distinct, and a look-up for each would take quadratic time.
  Json::object_t counts;
  for (const auto& [name, count] : CommonestFirst(tallies)) counts.emplace_back(name, count);
  return counts;
}

Json HotspotJson(const std::optional<diagnose::Hotspot>& spot) {
  if (!spot) return nullptr;
  return {{"name", spot->name},
          {"runs", spot->hits},
          {"runs_elsewhere", spot->hits_elsewhere},
          {"uses_elsewhere", spot->uses_elsewhere}};
}

Json BugJson(const diagnose::Bug& bug) {
  const diagnose::Example& example = bug.example;
  const auto repeat = [](const auto& job) -> Json {
    return {{"job", TextOrNull(job.first.first)},
            {"command", TextOrNull(job.first.second)},
            {"runs", job.second.runs}};
  };
  return {{"fingerprint", bug.fingerprint},
          {"count", bug.total.processes},
          {"runs", bug.total.runs},
          {"kind", bug.kind},
          {"error", TextOrNull(bug.error)},
          {"summary", example.summary},
          {"certain", example.certain && bug.unproved == 0},
          {"unproved", bug.unproved},
          {"kernel", TextOrNull(example.kernel)},
          {"site", TextOrNull(example.site)},
          {"common_suspects", ArrayOf(bug.common_suspects, Demangle)},
          {"first", TimeText(bug.first_ns)},
          {"last", TimeText(bug.last_ns)},
          {"programs", TalliesJson(bug.programs)},
          {"jobs", TalliesJson(bug.jobs)},
          {"hosts", TalliesJson(bug.hosts)},
          {"gpus", TalliesJson(bug.gpus)},
          {"hardware", bug.hardware_error},
          {"follows_gpu", HotspotJson(bug.hot_gpu)},
          {"follows_host", HotspotJson(bug.hot_host)},
          {"repeats", ArrayOf(bug.repeats, repeat)},
          {"notes", BugNotes(bug)},
          {"log", example.log}};
}

}  // namespace

Json FleetJson(const diagnose::Fleet& fleet) {
  return {{"schema", 1},
          {"logs", fleet.logs.processes},
          {"runs", fleet.logs.runs},
          {"bystanders", fleet.bystanders},
          {"groups", ArrayOf(fleet.bugs, BugJson)}};
}

}  // namespace gpuguard::render
