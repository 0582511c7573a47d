#pragma once

#include <optional>

#include "analysis/render/html/markup.h"
#include "analysis/render/sites.h"
#include "log/reader.h"

namespace gpuguard::render::html {

// For each GPU and other place, what each site held over the run.
Html MemoryCharts(const log::Snapshot& log, std::optional<uint64_t> failure_ns, SiteNamer& namer);

}  // namespace gpuguard::render::html
