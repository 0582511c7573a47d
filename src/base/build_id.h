#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace gpuguard {

std::string HexDigits(std::string_view bytes);

// The GNU build id in a segment or section of ELF notes, in hex; empty if there is none.
std::string BuildIdInNotes(std::string_view notes, uint64_t alignment);

}  // namespace gpuguard
