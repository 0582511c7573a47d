#include "cli/commands/colour.h"

#include <unistd.h>

#include <cstdlib>
#include <iostream>

#include "base/text.h"

namespace gpuguard::cli {
namespace {

std::string_view Variable(const char* name) {
  const char* value = getenv(name);
  return value != nullptr ? value : "";
}

// Only the basic colours, which a terminal's theme keeps readable on its own background.
std::string_view CodeOf(render::Style style) {
  using enum render::Style;
  switch (style) {
    case kFaint:
      return "2";
    case kHeading:
      return "1";
    case kGood:
      return "32";
    case kWarning:
      return "33";
    case kFailure:
      return "1;31";
    case kNextStep:
      return "36";
    default:
      return "";
  }
}

bool WantsColour() {
  const std::string_view terminal = Variable("TERM");
  return isatty(STDOUT_FILENO) != 0 && Variable("NO_COLOR").empty() && !terminal.empty() &&
         terminal != "dumb";
}

}  // namespace

std::string Paint(std::string_view text, render::Style style) {
  static const bool wanted = WantsColour();
  const std::string_view code = wanted ? CodeOf(style) : "";
  return code.empty() ? std::string(text) : Cat("\x1b[", code, 'm', text, "\x1b[0m");
}

void Print(const render::Document& document) {
  for (const render::Line& line : document.lines)
    std::cout << Paint(line.Text(), line.style) << '\n';
}

}  // namespace gpuguard::cli
