#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/diagnose/findings.h"
#include "log/reader.h"

namespace gpuguard::diagnose {

std::optional<FaultFinding> DiagnoseFault(const log::Snapshot& log);
// For one of the header's `later_faults`. Its suspects are its GPU's work that is unproved now.
FaultFinding DiagnoseLaterFault(const log::Snapshot& log, const log::Event& reporter);
// What the GPU may be working on as the log stands, whatever has become of the process.
UnfinishedFinding DiagnoseInFlight(const log::Snapshot& log);
OomFinding DiagnoseOom(const log::Snapshot& log, const log::Oom& oom);
// False for an empty slot, and for a failed launch that the program may have dealt with.
bool IsFinding(const log::Misuse& misuse, const log::Header& header);
// Every finding, oldest first; then the leaks.
std::vector<Finding> Diagnose(const log::Snapshot& log);
uint64_t TimeOf(const Finding& finding);
// A hang, or work in flight when the process vanished.
bool IsWait(const Finding& finding);

// The lowest across processes is the first failure. A process that vanished or hangs most likely
// does so because of another's error, however long before that its last call was.
// A program can outlive a stale error or a failed launch, so those yield to a fault.
uint64_t FailureOrder(const Finding& finding);

// The calls that have not returned.
std::vector<log::Event> OpenCalls(const log::Snapshot& log);

// The errors among the events that the log still holds, apart from a fault and its echoes.
std::vector<FailedCalls> OtherErrors(const log::Snapshot& log);

// What the file has lost, what the preload skipped or could not see, and what the log had no room
// for.
std::vector<std::string> Notices(const log::Snapshot& log);

}  // namespace gpuguard::diagnose
