#pragma once

#include <string_view>

#include "analysis/render/document.h"
#include "analysis/render/html/markup.h"

namespace gpuguard::render::html {

// A finding, laid out to wrap on any width. `heading` is the element for its first line.
Html Verdict(const Document& verdict, std::string_view heading);

}  // namespace gpuguard::render::html
