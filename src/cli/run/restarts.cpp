#include "cli/run/restarts.h"

#include <algorithm>

#include "base/text.h"

namespace gpuguard::cli {
namespace {

using diagnose::Job;
using diagnose::Member;
using diagnose::Role;

// Only those of which `run` or the process itself has told.
bool IsFailedAttempt(const Job& run) {
  return run.outcome() <= Role::kKilled &&
         (run.has_findings() || (run.first_failure && run.has_ranks() && run.members.size() > 1));
}

bool IsCountedRestart(const Job& later, const Job& failed) {
  return later.restarts > failed.restarts && later.id == failed.id;
}

// A launcher may count its restarts, and a script's loop only repeats the command.
bool Restarts(const Job& later, const Job& failed) {
  const log::Identity& next = later.members[0].identity;
  if (next.loaded_ns < failed.members[failed.groups[0][0]].time_ns) return false;
  if (IsCountedRestart(later, failed)) return true;
  return std::ranges::any_of(
      failed.members, [&](const Member& one) { return one.identity.command == next.command; });
}

}  // namespace

std::string RestartNews(std::span<const Job> runs) {
  size_t failures = 0;
  bool counted = true;
  for (size_t i = 0; i < runs.size(); ++i) {
    if (!IsFailedAttempt(runs[i])) continue;
    ++failures;
    size_t last = runs.size() - 1;
    while (last > i && !Restarts(runs[last], runs[i])) --last;
    if (runs[last].outcome() != Role::kFinished) return {};
    counted = counted && IsCountedRestart(runs[last], runs[i]);
  }
  if (failures == 0) return {};
  return Cat(
      "gpuguard: ", counted ? "the restart" : "a later run of the same command, such as a restart,",
      " succeeded: the job exited with status 0, after ", Count(failures, "failed attempt"), '\n');
}

}  // namespace gpuguard::cli
