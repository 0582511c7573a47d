#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "diagnose/findings.h"
#include "log/file.h"

// How `gpuguard run` learns which logs are its job's, and which verdicts have been printed: each
// process appends to a file that this variable names. Without the variable nothing is written.
namespace gpuguard::guard {

// It is no setting, and so must not start like one.
inline constexpr char kRosterVariable[] = "_GPUGUARD_ROSTER";

void AddToRoster(const log::File& file);
void AddToRoster(const log::File& file, const diagnose::Finding& printed);

// Tells a finding from the others of its process, even after the log has moved on.
std::string FindingKey(const diagnose::Finding& finding);

// Names this process's stderr. Pipes, sockets and terminals start with kPassedOn.
std::string StderrKey();
inline constexpr char kPassedOn = '|';

struct RosterEntry {
  std::string path;
  std::string live_path;
  std::string finding;  // Empty if the entry only announces the log.
  std::string printed_to;
};

std::vector<RosterEntry> ParseRoster(std::string_view bytes);

}  // namespace gpuguard::guard
