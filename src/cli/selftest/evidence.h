#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/selftest/child.h"

// What a child leaves behind. Its log is read as a user would read it, through the command's JSON.
namespace gpuguard::selftest {

struct Suspect {
  std::string kernel;  // Without its parameters.
  std::optional<std::vector<std::string>> arguments;
  std::vector<std::string> hints;
  bool in_graph = false;
};

struct Finding {
  std::string kind;
  bool certain = false;
  std::vector<Suspect> suspects;
  // Its other plain fields as text, by their JSON pointers, such as "/address/value".
  std::map<std::string, std::string> fields;

  std::string Field(const std::string& pointer) const;
  std::string SuspectsText() const;
};

struct Report {
  uint64_t calls = 0;
  std::vector<Finding> findings;
  std::vector<std::string> notices;

  // These fail the check if the findings are any others.
  const Finding& Only(std::string_view kind) const;
  void ExpectNothing() const;
};

struct Event {
  std::string kind;
  std::string api;
  std::string kernel;
  int device = -1;
  bool has_stack = false;
};

struct Evidence {
  Job job;
  std::map<std::string, std::string, std::less<>> notes;
  std::string output;  // Of the child, and so of the preload.
  Board board{};
  bool aborted = false;
  // Runs a subcommand with --json on the child's log.
  std::function<std::string(const char* subcommand)> ask;

  std::string Noted(std::string_view key) const;
  Report ReadReport() const;
  std::vector<Event> ReadEvents() const;
  // Fails unless the fault was laid on this kernel with certainty, in the process and in the log.
  Finding ExpectCulprit(std::string_view kernel) const;
};

// Fails unless there are events of these kinds in this order, among others, on this GPU.
void ExpectEvents(const std::vector<Event>& events, const std::vector<std::string_view>& kinds,
                  int device);

}  // namespace gpuguard::selftest
