#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/diagnose/findings.h"
#include "log/file.h"

// How `gpuguard run` learns which logs are its job's, and which verdicts have been printed: each
// process appends to a file that this variable names. Without the variable nothing is written.
namespace gpuguard::diagnose {

// It is no setting, and so must not start like one.
inline constexpr char kManifestVariable[] = "_GPUGUARD_ROSTER";

void AddToManifest(const log::File& file);
void AddToManifest(const log::File& file, const Finding& printed);

// Tells a finding from the others of its process, even after the log has moved on.
std::string FindingKey(const Finding& finding);

// Names this process's stderr. Pipes, sockets and terminals start with kPassedOn.
std::string StderrKey();
inline constexpr char kPassedOn = '|';

struct ManifestEntry {
  std::string path;
  std::string live_path;
  std::string finding;  // Empty if the entry only announces the log.
  std::string printed_to;
};

std::vector<ManifestEntry> ParseManifest(std::string_view bytes);

}  // namespace gpuguard::diagnose
