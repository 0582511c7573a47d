#pragma once

#include <string>
#include <string_view>

#include "diagnose/findings.h"
#include "log/reader.h"
#include "report/sites.h"

// What a finding means and what to do next, shared by the text and the JSON.
namespace gpuguard::report {

// A value for GPUGUARD_SYNC that would settle the fault on the next run; empty if none would.
std::string SettlingSelector(const diagnose::FaultFinding& fault, const log::Snapshot& log,
                             const SiteNamer& namer);

struct Explanation {
  std::string_view key;  // Stable, for scripts.
  std::string what;
  std::string_view remedy;  // What would change it.
};

Explanation Explain(const log::Oom& oom, const log::HeapView& heap);

}  // namespace gpuguard::report
