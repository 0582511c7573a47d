#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "log/format.h"

// A reader's check of the table of sections.
namespace gpuguard::log {

// What a section holds, in a user's words.
std::string_view ContentOf(SectionId id);

// Shortens or empties each section that does not lie soundly within the `size` bytes that there
// are. Returns a sentence for each loss.
std::vector<std::string> MendSections(Header& header, uint64_t size);

}  // namespace gpuguard::log
