#pragma once

#include "analysis/diagnose/job.h"
#include "analysis/render/html/markup.h"

namespace gpuguard::render::html {

// A cell for each rank, and a row for each group of processes with one story.
Html Ranks(const diagnose::Job& job);

}  // namespace gpuguard::render::html
