#pragma once

#include <optional>

#include "log/reader.h"
#include "report/html/markup.h"
#include "report/sites.h"

namespace gpuguard::report::html {

// For each GPU and other place, what each site held over the run.
Html MemoryCharts(const log::Snapshot& log, std::optional<uint64_t> failure_ns, SiteNamer& namer);

}  // namespace gpuguard::report::html
