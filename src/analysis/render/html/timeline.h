#pragma once

#include <string_view>
#include <vector>

#include "analysis/diagnose/findings.h"
#include "analysis/render/html/markup.h"
#include "analysis/render/sites.h"
#include "log/reader.h"

namespace gpuguard::render::html {

// A lane for each stream, and under them the same calls as a list. `findings` have the leading one
// first, and `id` is unique in the page.
Html Timeline(const log::Snapshot& log, const std::vector<diagnose::Finding>& findings,
              SiteNamer& namer, std::string_view id);

}  // namespace gpuguard::render::html
