#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "analysis/diagnose/job.h"
#include "analysis/render/sites.h"

namespace gpuguard::render::html {

using LogVisitor = std::function<void(const log::Snapshot&, SiteNamer&)>;
// Opens the log at a path for a visitor, or does nothing if it cannot.
using LogReader = std::function<void(const std::string&, const LogVisitor&)>;

// The report as one page, which has no script and loads nothing. `jobs` are oldest first, and there
// is at least one. Only the few logs that are shown in full are read.
std::string Page(std::vector<diagnose::Job> jobs, const std::optional<log::Identity>& first_failure,
                 bool some_logs_unread, const LogReader& read);

}  // namespace gpuguard::render::html
