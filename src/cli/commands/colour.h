#pragma once

#include <string>
#include <string_view>

#include "analysis/render/document.h"

namespace gpuguard::cli {

// Colours `text`, if stdout is a terminal that can show colour and NO_COLOR does not forbid it.
std::string Paint(std::string_view text, render::Style style);
// To stdout, each line painted in its style.
void Print(const render::Document& document);

}  // namespace gpuguard::cli
