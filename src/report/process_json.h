#pragma once

#include <span>

#include "diagnose/member.h"
#include "report/json.h"

namespace gpuguard::report {

// One of the `processes` of `gpuguard report --json`.
Json WholeProcessJson(const log::Snapshot& log, std::span<const diagnose::Finding> findings,
                      const diagnose::Member& member, SiteNamer& namer);

}  // namespace gpuguard::report
