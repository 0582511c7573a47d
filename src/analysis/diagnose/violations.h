#pragma once

#include "analysis/diagnose/findings.h"
#include "log/heap_view.h"

namespace gpuguard::diagnose {

CheckFinding DiagnoseViolation(const log::Violation& violation, const log::HeapView& heap);

}  // namespace gpuguard::diagnose
