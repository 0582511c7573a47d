#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/render/json.h"
#include "cli/selftest/child.h"

// What a child leaves behind. Its log is read as a user would read it, through the command's JSON.
namespace gpuguard::selftest {

using render::Json;

// A plain field as text, by a pointer such as "/address/value"; empty if it is null or missing.
std::string Field(const Json& json, const char* pointer);
// That field of each element.
std::vector<std::string> Fields(const Json& list, const char* pointer);
// Of an event or a suspect, without its parameters.
std::string KernelOf(const Json& call);
std::string SuspectsOf(const Json& finding);

// These take a process of a report, and fail the check if its findings are any others.
Json OnlyFinding(const Json& process, std::string_view kind);
void ExpectNoFinding(const Json& process);
// As under MPS, or with an old driver.
void SkipIfNoDumpIsArmed(const Json& process);
// Fails unless this kernel is among the suspects.
Json SuspectNamed(const Json& finding, std::string_view kernel);
// Fails unless there are events of these kinds in this order, among others, on this GPU.
void ExpectEvents(const Json& events, const std::vector<std::string_view>& kinds, int device);
// The kernel of each launch.
std::vector<std::string> KernelsLaunched(const Json& events);

struct Evidence {
  Job job;
  std::map<std::string, std::string, std::less<>> notes;
  std::string output;  // Of the child, and so of the preload.
  SharedWords shared{};
  bool aborted = false;
  // Runs a subcommand with --json on the child's log.
  std::function<std::string(const char* subcommand)> ask;

  std::string Noted(std::string_view key) const;
  // The report's one process.
  Json ReadReport() const;
  Json ReadEvents() const;
  // Fails unless the fault was laid on this kernel with certainty, in the process and in the log.
  Json ExpectCulprit(std::string_view kernel) const;
};

}  // namespace gpuguard::selftest
