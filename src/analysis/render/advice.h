#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "analysis/diagnose/findings.h"
#include "analysis/render/sites.h"
#include "log/reader.h"
#include "model/libraries.h"

// What a finding means and what to do next, shared by the text and the JSON.
namespace gpuguard::render {

// What to do about an error of this class, and what will not help: up to two lines.
using Advice = std::vector<std::string_view>;
Advice AdviceOn(Vendor vendor, int status);
Advice AdviceOn(const diagnose::MisuseFinding& finding);

// The settings that would name the faulting kernel on the next run, as NAME=value words that need
// no quotes; empty if it is named already, or none would.
std::string RerunSettings(const diagnose::FaultFinding& fault, const log::Snapshot& log,
                          const SiteNamer& namer);
// Not with a core dump armed, since neither waits nor markers can then be trusted.
bool CanRerunSettle(const diagnose::FaultFinding& fault, const log::Snapshot& log);
bool IsInGraph(const diagnose::Suspect& suspect);

// The library that will report this failure as an error of its own, or null.
const MaskingLibrary* MaskingLibraryOf(const log::Oom& oom, SiteNamer& namer);

struct Explanation {
  std::string_view key;  // Stable, for scripts.
  std::string what;
  std::string_view remedy;  // What would change it.
};

Explanation Explain(const log::Oom& oom, const log::HeapView& heap);

}  // namespace gpuguard::render
