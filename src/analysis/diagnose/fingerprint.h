#pragma once

#include <string>

#include "analysis/diagnose/findings.h"
#include "log/dump.h"
#include "log/reader.h"

namespace gpuguard::diagnose {

// Sixteen hex digits, the same for the same bug on any host, rank, run or install path. It opens no
// binary and no source, so the process itself and any later reader of its log agree. For a
// fault, `log` must have its events.
std::string Fingerprint(const Finding& finding, const log::Snapshot& log);
// Of the fault in a dump that has no log.
std::string Fingerprint(const log::Dump& dump);

}  // namespace gpuguard::diagnose
