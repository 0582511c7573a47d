#pragma once

#include <functional>
#include <optional>
#include <string>

#include "log/reader.h"

namespace gpuguard::cli {

// --trust: from now on, any log is read as if this user had written it, and with no caps.
void TrustAllLogs();

// Reads a log, which may be a stranger's, and runs `visit` on it within ReadLimits. Throws
// log::ReadError for one that is refused, and after the visit for one that is damaged.
// A `rank` stands in for the log's own.
void VisitLog(const std::string& file, std::optional<int32_t> rank,
              const std::function<void(const log::Snapshot&)>& visit);

}  // namespace gpuguard::cli
