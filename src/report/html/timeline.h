#pragma once

#include <string_view>
#include <vector>

#include "diagnose/findings.h"
#include "log/reader.h"
#include "report/html/markup.h"
#include "report/sites.h"

namespace gpuguard::report::html {

// A lane for each stream, and under them the same calls as a list. `findings` have the leading one
// first, and `id` is unique in the page.
Html Timeline(const log::Snapshot& log, const std::vector<diagnose::Finding>& findings,
              SiteNamer& namer, std::string_view id);

}  // namespace gpuguard::report::html
