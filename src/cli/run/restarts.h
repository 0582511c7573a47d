#pragma once

#include <span>
#include <string>

#include "analysis/diagnose/job.h"

namespace gpuguard::cli {

// A line if every run that failed was started again and then finished; otherwise nothing. The runs
// come oldest first.
std::string RestartNews(std::span<const diagnose::Job> runs);

}  // namespace gpuguard::cli
