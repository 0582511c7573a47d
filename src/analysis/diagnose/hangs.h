#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/diagnose/findings.h"
#include "log/reader.h"
#include "log/waits.h"

namespace gpuguard::diagnose {

// The waits that were going on when the log was read or ended, the longest first.
std::vector<Waiter> WaitersOf(const log::Snapshot& log, const log::Waits& waits);

std::optional<HangFinding> DiagnoseHang(const log::Snapshot& log);

// What the report should say of waits that are not hangs.
std::vector<std::string> WaitNotices(const log::Snapshot& log);

}  // namespace gpuguard::diagnose
