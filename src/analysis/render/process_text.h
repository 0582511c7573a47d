#pragma once

#include <span>
#include <vector>

#include "analysis/diagnose/diagnose.h"
#include "analysis/render/advice.h"
#include "analysis/render/document.h"
#include "analysis/render/sites.h"

// What a report says of a process besides its findings, on the terminal, on the page and in JSON.
namespace gpuguard::render {

// For a log with no finding. It claims no more than the log covers.
Line NoFailure(const log::Snapshot& log);
// None once the process has ended.
std::vector<log::Event> CallsInProgress(const log::Snapshot& log);
Advice AdviceOn(const diagnose::FailedCalls& calls);

// The process and its command, as properties.
Document ProcessHeading(const log::Snapshot& log, size_t command_width = 200);
// The properties that follow those: the log, its calls, changed settings and open labels.
Document LogProperties(const log::Snapshot& log, const SiteNamer& namer);
// Calls in progress, other errors, and notes. Ask last, as for NotesOn.
Document ProcessRemarks(const log::Snapshot& log, std::span<const diagnose::Finding> findings,
                        SiteNamer& namer);
// One process's part of `gpuguard report`.
Document ProcessDocument(const log::Snapshot& log, std::span<const diagnose::Finding> findings,
                         SiteNamer& namer);

}  // namespace gpuguard::render
