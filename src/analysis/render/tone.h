#pragma once

#include <string_view>

namespace gpuguard::render {

// How much a line matters. The terminal and the page each have colours for these.
enum class Tone { kPlain, kFaint, kHeading, kGood, kWarning, kFailure, kNextStep };

// Of one line of a report. It goes by how the line begins, which is never the program's text.
Tone ToneOf(std::string_view line);

}  // namespace gpuguard::render
