#pragma once

#include "analysis/diagnose/job.h"
#include "analysis/render/json.h"

namespace gpuguard::render {

Json JobJson(const diagnose::Job& job);

}  // namespace gpuguard::render
