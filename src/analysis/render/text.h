#pragma once

#include <string>

#include "analysis/diagnose/findings.h"
#include "analysis/render/document.h"
#include "analysis/render/sites.h"
#include "log/identity.h"
#include "log/reader.h"

namespace gpuguard::render {

enum class Length {
  kVerdict,  // One screen, which ends with the way to the full report.
  kFull,
};

// "rank 3, host n17, pid 4121"
std::string ProcessText(const log::Identity& process);
std::string ProcessText(const log::Snapshot& log);

// Its first line is the headline.
Document FindingDocument(const diagnose::Finding& finding, const log::Snapshot& log,
                         SiteNamer& namer, Length length);
// The same as plain text.
std::string FindingText(const diagnose::Finding& finding, const log::Snapshot& log,
                        SiteNamer& namer, Length length);

// Ask last: only then is it known which binaries were needed.
std::vector<std::string> NotesOn(const log::Snapshot& log, const SiteNamer& namer);

}  // namespace gpuguard::render
