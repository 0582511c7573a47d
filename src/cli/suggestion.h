#pragma once

#include <span>
#include <string>

namespace gpuguard::cli {

// What someone most likely meant by `words`, whose first is none of the `commands`: a whole command
// line, or an empty string.
std::string SuggestionFor(std::span<const std::string> words,
                          std::span<const std::string> commands);

}  // namespace gpuguard::cli
