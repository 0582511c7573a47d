#pragma once

#include "analysis/render/sites.h"
#include "model/libraries.h"

namespace gpuguard::render {

// The library that will report this failure as an error of its own, or null.
const MaskingLibrary* MaskingLibraryOf(const log::Oom& oom, SiteNamer& namer);

}  // namespace gpuguard::render
