#pragma once

#include <string>

#include "analysis/render/html/markup.h"
#include "analysis/render/sites.h"
#include "log/reader.h"

namespace gpuguard::render::html {

// All that the page says of one process.
struct Process {
  std::string name;
  std::string headline;
  Html verdicts;
  Html timeline;
  Html memory;
  Html facts;
};

// `heading` is the element for the leading finding's first line, and `id` is unique in the page.
Process Describe(const log::Snapshot& log, SiteNamer& namer, std::string_view heading,
                 std::string_view id);

}  // namespace gpuguard::render::html
