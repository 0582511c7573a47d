#pragma once

#include <string>
#include <string_view>

#include "log/usage.h"
#include "report/sites.h"

namespace gpuguard::report {

std::string_view NameOf(log::Holding holding);
// The file's name, printable.
std::string LibraryName(const log::HeapView& heap, log::Ref library);

// A table for each place, and then the leaks.
std::string MemoryText(const log::Usage& usage, const log::Snapshot& log, SiteNamer& namer);

}  // namespace gpuguard::report
