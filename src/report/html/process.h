#pragma once

#include <string>

#include "log/reader.h"
#include "report/html/markup.h"
#include "report/sites.h"

namespace gpuguard::report::html {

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

}  // namespace gpuguard::report::html
