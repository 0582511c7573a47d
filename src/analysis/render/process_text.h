#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/diagnose/diagnose.h"
#include "analysis/render/advice.h"
#include "analysis/render/document.h"
#include "analysis/render/sites.h"

// What a report says of a process besides its findings, on the terminal, on the page and in JSON.
namespace gpuguard::render {

// "120 since 12:00:01; the log keeps 80"
std::string CallsText(const log::Snapshot& log);
// For a log with no finding, which proves no more than it covers.
Line NoFailure(const log::Snapshot& log);
// None once the process has ended.
std::vector<log::Event> CallsInProgress(const log::Snapshot& log);
// Those as sentences; none if a hang's verdict has named them.
std::vector<std::string> OpenCallLines(const log::Snapshot& log,
                                       std::span<const diagnose::Finding> findings,
                                       SiteNamer& namer);
// Oldest first, with those at exit folded into one.
std::vector<diagnose::FailedCalls> ErrorsToShow(const log::Snapshot& log);
Advice AdviceOn(const diagnose::FailedCalls& calls);
// NotesOn, and what JSON has fields for.
std::vector<std::string> NotesToShow(const log::Snapshot& log, const SiteNamer& namer);

// The process and its command, as properties.
Document ProcessHeading(const log::Snapshot& log);
// One process's part of `gpuguard report`.
Document ProcessDocument(const log::Snapshot& log, std::span<const diagnose::Finding> findings,
                         SiteNamer& namer);

}  // namespace gpuguard::render
