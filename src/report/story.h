#pragma once

#include <span>

#include "diagnose/member.h"
#include "report/sites.h"

namespace gpuguard::report {

// The process as a member of its job, with its story in one line.
diagnose::Member Describe(const log::Snapshot& log, std::span<const diagnose::Finding> findings,
                          SiteNamer& namer);

}  // namespace gpuguard::report
