#pragma once

#include "diagnose/job.h"
#include "report/json.h"

namespace gpuguard::report {

Json JobJson(const diagnose::Job& job);

}  // namespace gpuguard::report
