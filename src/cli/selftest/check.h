#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/selftest/child.h"
#include "cli/selftest/evidence.h"
#include "cli/selftest/outcome.h"

namespace gpuguard::selftest {

// One child process. Its body ends the check by throwing a Stop.
struct Run {
  void (*body)(const Job&);
  bool guarded = false;
  std::vector<std::string> settings = {};
};

inline Run Bare(void (*body)(const Job&)) { return {body}; }
inline Run Guarded(void (*body)(const Job&), std::vector<std::string> settings = {}) {
  return {body, true, std::move(settings)};
}

// How a run's process may end, besides by returning.
enum class Ending { kExit, kFault, kKilled };

// What a launch takes, in nanoseconds.
struct Cost {
  uint64_t call;   // Until the call returns.
  uint64_t total;  // In a stream of launches, with the wait for the last.
};

struct Judgement {
  std::string detail = {};
  std::optional<Cost> bare = {};
  std::optional<Cost> guarded = {};
};

struct Check {
  std::string_view name;
  std::string_view claim;
  std::vector<Run> runs;
  // Looks at what the runs left behind, in the parent, if all came to their end. It too throws.
  Judgement (*judge)(std::span<const Evidence> runs) = nullptr;
  Ending ending = Ending::kExit;
  std::optional<Vendor> only = {};
};

std::vector<Check> RecordingChecks();
std::vector<Check> MemoryChecks();
std::vector<Check> RuntimeChecks();
std::vector<Check> OrderChecks();
std::vector<Check> FaultChecks();
std::vector<Check> MarkerChecks();
std::vector<Check> GraphChecks();
std::vector<Check> CostChecks();

// In the order in which they run.
const std::vector<Check>& AllChecks();
const Check* FindCheck(std::string_view name);

}  // namespace gpuguard::selftest
