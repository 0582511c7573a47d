#pragma once

#include <string>

#include "analysis/diagnose/findings.h"
#include "analysis/render/sites.h"
#include "log/reader.h"

// A finding in one line, for an exception's text or a log collector. None ends with a newline.
namespace gpuguard::render {

// What is to blame, and how surely: "faulting kernel rope, launched at train.py:41 in step".
std::string BlameText(const diagnose::FaultFinding& fault, SiteNamer& namer);

// The finding as the JSON report has it, with its process, its log and a `message` in words.
std::string FindingRecord(const diagnose::Finding& finding, const log::Snapshot& log,
                          SiteNamer& namer);
// The same, less what it takes to fit half a pipe: first stacks, then the last suspects.
std::string FindingLine(const diagnose::Finding& finding, const log::Snapshot& log,
                        SiteNamer& namer);

}  // namespace gpuguard::render
