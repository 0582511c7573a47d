#pragma once

#include <span>

#include "analysis/diagnose/member.h"
#include "analysis/render/sites.h"

namespace gpuguard::render {

// The process as a member of its job, with its story in one line.
diagnose::Member Describe(const log::Snapshot& log, std::span<const diagnose::Finding> findings,
                          SiteNamer& namer);

}  // namespace gpuguard::render
