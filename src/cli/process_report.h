#pragma once

#include <vector>

#include "diagnose/job.h"
#include "report/json.h"

// One process's part of `gpuguard report`.
namespace gpuguard::cli {

using Findings = std::vector<diagnose::Finding>;

report::Json ProcessJson(const log::Snapshot& log, const Findings& findings,
                         const diagnose::Member& member, report::SiteNamer& namer);
void PrintProcess(const log::Snapshot& log, const Findings& findings, report::SiteNamer& namer);

}  // namespace gpuguard::cli
