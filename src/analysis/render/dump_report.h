#pragma once

#include "analysis/render/document.h"
#include "analysis/render/json.h"
#include "log/dump.h"

// The report on a core dump whose process left no log.
namespace gpuguard::render {

Document DumpDocument(const log::Dump& dump);
// One of the `processes` of `gpuguard report --json`.
Json DumpJson(const log::Dump& dump);

}  // namespace gpuguard::render
