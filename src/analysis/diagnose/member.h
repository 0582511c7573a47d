#pragma once

#include <optional>
#include <span>
#include <string>

#include "analysis/diagnose/findings.h"
#include "log/identity.h"

namespace gpuguard::diagnose {

// How a process ended, as seen from its job. The likeliest cause of the job's end comes first.
enum class Role {
  kFailed,     // It has a failure of its own.
  kErrorExit,  // It exited with an error, though not over the GPU.
  kWaiting,    // It was last seen waiting for the GPU.
  kKilled,     // By a signal, which may have been a crash of its own.
  kSurvived,   // It has a finding, but worked on.
  kUnknown,
  kRunning,
  kFinished,
};

std::string_view NameOf(Role role);

// One process of a job, small enough to keep for thousands.
struct Member {
  log::Identity identity;
  Role role = Role::kFinished;
  bool has_findings = false;
  bool minor = false;          // Its finding is a leak or a misuse, which programs often survive.
  bool in_collective = false;  // It waits behind a kernel that waits for other ranks.
  uint64_t time_ns = 0;        // Of what gave it its role, by its host's clock.
  // Indices of findings: its own failure, and the hang or unfinished work that it ended with.
  std::optional<size_t> failure;
  std::optional<size_t> wait;
  // One printable line, equal for ranks that ended alike; see render::Describe.
  std::string description;
  // After a fault: equal for ranks that ended alike, whichever of their calls reported it.
  std::string alias;
};

// Whether work that is in flight at the log's end is worth a finding.
bool WasInterrupted(const log::Snapshot& log);

// Fills in all but the description and the alias.
Member MemberOf(const log::Snapshot& log, std::span<const Finding> findings);

// Of a hang or of unfinished work: the call that was waiting, and the collective that had not
// finished. Null if there is none.
const log::Event* WaitingCall(const Finding& finding);
const log::Event* OpenCollective(const Finding& finding, const log::HeapView& heap);

}  // namespace gpuguard::diagnose
