#pragma once

#include <string>
#include <vector>

#include "analysis/diagnose/findings.h"
#include "analysis/render/sites.h"

namespace gpuguard::render {

// Stands for all stacks that differ only in frames that are not shown.
struct HolderRow {
  log::Holder sum;  // With the site of the largest.
  SiteLine line;
  bool growing = false;
};
// The largest first.
std::vector<HolderRow> HolderRows(const diagnose::OomFinding& finding, SiteNamer& namer);

// One line, for an OutOfMemoryError that the program has caught.
std::string CaughtOomText(const diagnose::OomFinding& finding, const log::Snapshot& log,
                          SiteNamer& namer);

}  // namespace gpuguard::render
