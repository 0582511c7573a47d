#pragma once

#include <string>
#include <string_view>

#include "log/reader.h"

// The first two sentences about a process whose log ends with work in flight.
namespace gpuguard::render {

std::string_view UnfinishedHeadline(const log::Snapshot& log);
std::string UnfinishedCause(const log::Snapshot& log);

}  // namespace gpuguard::render
