#include "cli/commands/set/targets.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <stdexcept>

#include "base/text.h"
#include "base/values.h"
#include "cli/commands/set/processes.h"
#include "log/machine.h"
#include "log/reader.h"

namespace gpuguard::cli {
namespace {

Target TargetFor(pid_t pid, const Mappings& mappings) {
  return {Cat("pid ", pid), PathThrough(pid, mappings.log), pid,
          mappings.log_deleted ? "its log has been deleted, and was the only way to reach it" : ""};
}

std::string WhyNoLog(const ProcessEntry& process, bool any_preloaded) {
  const std::string who = Cat("pid ", process.pid, " (", process.name, ')');
  if (process.ended) return Cat(who, " has ended");
  if (MappingsOf(process).readable) {
    return any_preloaded
               ? Cat(who,
                     " has no log, nor has any descendant. A process gets one at its first GPU",
                     " call, unless GPUGUARD is 0 or it has warned that it cannot keep one")
               : Cat(who, " is not under the preload, nor is any descendant");
  }
  if (process.user != geteuid()) {
    return Cat(who, " belongs to user ", process.user,
               ", and only the owner can change its settings; you are user ", geteuid());
  }
  return Cat(who, " does not show its files in /proc; give the path of its log instead");
}

Targets TargetsWithin(uint64_t number) {
  const auto root = number <= INT32_MAX ? FindProcess(static_cast<pid_t>(number)) : std::nullopt;
  if (!root) {
    throw std::invalid_argument(Cat("there is no process ", number, " on ", log::HostName(),
                                    "; gpuguard list shows the runs, and their hosts"));
  }
  const std::map<pid_t, ProcessEntry> all = AllProcesses();
  Targets targets;
  for (const auto& [pid, process] : all) {
    if (pid == getpid() || !IsWithin(pid, root->pid, all)) continue;
    const Mappings mappings = MappingsOf(process);
    if (!mappings.log.empty()) {
      targets.found.push_back(TargetFor(pid, mappings));
    } else if (mappings.preloaded) {
      targets.not_started.push_back(pid);
    }
  }
  if (targets.found.empty()) {
    throw std::invalid_argument(WhyNoLog(*root, !targets.not_started.empty()));
  }
  std::erase_if(targets.not_started, [&](pid_t pid) {
    return std::ranges::any_of(targets.found, [&](const Target& target) {
      return IsWithin(pid, target.pid, all) || IsWithin(target.pid, pid, all);
    });
  });
  return targets;
}

std::vector<Target> AllTargets() {
  std::vector<Target> targets;
  for (const auto& [pid, process] : AllProcesses()) {
    const Mappings mappings = MappingsOf(process);
    if (!mappings.log.empty()) targets.push_back(TargetFor(pid, mappings));
  }
  return targets;
}

}  // namespace

Targets TargetsOf(const std::string& who) {
  if (const auto pid = ParseWhole(who)) return TargetsWithin(*pid);
  // In a folder on the network, the path names a copy of the live log.
  for (const Target& target : AllTargets()) {
    if (BaseName(target.log) == BaseName(who)) return {{target}, {}};
  }
  if (std::error_code error; !std::filesystem::is_regular_file(who, error)) {
    throw std::invalid_argument(
        Cat('"', Shorten(who, 200), "\" is neither a pid nor a log; for a job's id, use --job"));
  }
  return {{{who, who, 0, ""}}, {}};
}

Targets TargetsOfJob(const std::string& job) {
  Targets targets;
  std::set<std::string> others;
  for (const Target& target : AllTargets()) {
    try {
      const log::Snapshot log = log::ReadFile(target.log, log::Parts::kWithoutEvents);
      const std::string id = log.heap.Text(log.header.origin.job);
      if (id.empty()) continue;
      // A batch job's id stands for all of its steps.
      if (id == job || id.starts_with(job + '.')) targets.found.push_back(target);
      others.insert(id);
    } catch (const log::ReadError&) {
      continue;  // It has ended, or has only just begun.
    }
  }
  if (!targets.found.empty()) return targets;
  throw std::invalid_argument(Cat("no process of job ", Shorten(job, 200), " has a live log on ",
                                  log::HostName(), others.empty() ? "" : "; the jobs here are ",
                                  Join({others.begin(), others.end()}, ", ")));
}

}  // namespace gpuguard::cli
