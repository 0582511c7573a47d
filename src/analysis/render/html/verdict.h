#pragma once

#include <string_view>
#include <vector>

#include "analysis/render/html/markup.h"

namespace gpuguard::render::html {

std::vector<std::string_view> LinesOf(std::string_view text);

// A finding's first line, without "gpuguard: " and without the name of the process.
std::string_view Headline(std::string_view text, std::string_view process);

// A finding's text, laid out to wrap on any width. The page has no wording of its own for findings,
// so it cannot say more than the terminal does. `heading` is the element for its first line.
Html Verdict(std::string_view text, std::string_view process, std::string_view heading);

}  // namespace gpuguard::render::html
