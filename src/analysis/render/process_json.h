#pragma once

#include <span>

#include "analysis/diagnose/member.h"
#include "analysis/render/json.h"

namespace gpuguard::render {

// One of the `processes` of `gpuguard report --json`.
Json WholeProcessJson(const log::Snapshot& log, std::span<const diagnose::Finding> findings,
                      const diagnose::Member& member, SiteNamer& namer);

}  // namespace gpuguard::render
