#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/diagnose/member.h"

// The logs of a job's processes, merged. Every size_t here is an index into Job::members.
namespace gpuguard::diagnose {

struct RankRange {
  int32_t first = 0;
  int32_t last = 0;
};

// Members with the same role, and the same description or alias; the earliest comes first.
using Group = std::vector<size_t>;

// The earliest failure on another host, where only that host's clock says that it came later.
struct Rival {
  size_t member = 0;
  uint64_t later_ns = 0;
  bool sooner_after_start = false;  // Counted from each host's start of the job, it came first.
};

// A host whose ranks lived, by its clock, long before or after the others.
struct ClockOffset {
  std::string host;
  int64_t ahead_ns = 0;  // Its times are corrected by this before they are compared.
};

// One run: an attempt of a parallel job, or a family of processes with no ranks.
struct Job {
  std::string launcher;
  std::string id;
  uint32_t world_size = 0;  // 0 if unknown.
  uint32_t restarts = 0;
  size_t hosts = 0;
  std::vector<Member> members;  // Oldest first.
  std::vector<Group> groups;    // The first failure's group comes first.
  std::vector<RankRange> missing;

  // None if all is well, or if members only waited or were killed.
  std::optional<size_t> first_failure;
  std::vector<Rival> rivals;  // The nearest first.
  std::vector<ClockOffset> offsets;
  // With no failure: those that the waiting ones may have been waiting for.
  std::vector<size_t> awaited;

  bool has_ranks() const;
  bool has_findings() const;
  bool running() const;
  // How the run as a whole stands. It is never kSurvived.
  Role outcome() const;
};

// `members` are of one run, and there is at least one.
Job MergeJob(std::vector<Member> members);
// Sorts them into runs first. The oldest run comes first.
std::vector<Job> MergeJobs(std::vector<Member> members);

std::vector<RankRange> RanksOf(const Job& job, const std::vector<size_t>& members);

}  // namespace gpuguard::diagnose
