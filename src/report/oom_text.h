#pragma once

#include "diagnose/libraries.h"
#include "report/sites.h"

namespace gpuguard::report {

// The library that will report this failure as an error of its own, or null.
const diagnose::Disguise* DisguiseOf(const log::Oom& oom, SiteNamer& namer);

}  // namespace gpuguard::report
