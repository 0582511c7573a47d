#pragma once

#include "diagnose/job.h"
#include "report/html/markup.h"

namespace gpuguard::report::html {

// A cell for each rank, and a row for each group of processes with one story.
Html Ranks(const diagnose::Job& job);

}  // namespace gpuguard::report::html
