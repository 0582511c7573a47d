#pragma once

#include <string>
#include <utility>
#include <vector>

#include "analysis/diagnose/triage.h"
#include "analysis/render/document.h"
#include "analysis/render/json.h"
#include "analysis/render/sites.h"

// What `gpuguard triage` says.
namespace gpuguard::render {

diagnose::Example ExampleOf(const diagnose::Finding& finding, SiteNamer& namer);

// The names with their counts of processes, the commonest first.
std::vector<std::pair<std::string, uint64_t>> CommonestFirst(const diagnose::Tallies& tallies);
// Printable sentences on what points to a machine, and on the jobs that it ended repeatedly.
std::vector<std::string> BugNotes(const diagnose::Bug& bug);
// The indices of the `limit` commonest bugs, and of as many others that point to a machine.
std::vector<size_t> BugsToShow(const diagnose::Fleet& fleet, size_t limit);

Document FleetLead(const diagnose::Fleet& fleet);
Document BugDocument(const diagnose::Fleet& fleet, size_t index);
Document FleetDocument(const diagnose::Fleet& fleet, bool all);
Json FleetJson(const diagnose::Fleet& fleet);

}  // namespace gpuguard::render
