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
std::string_view CodeOf(render::Tone tone) {
  using enum render::Tone;
  switch (tone) {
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

}  // namespace

bool WantsColour() {
  const std::string_view terminal = Variable("TERM");
  return isatty(STDOUT_FILENO) != 0 && Variable("NO_COLOR").empty() && !terminal.empty() &&
         terminal != "dumb";
}

std::string Paint(std::string_view text, render::Tone tone) {
  const std::string_view code = CodeOf(tone);
  return code.empty() ? std::string(text) : Cat("\x1b[", code, 'm', text, "\x1b[0m");
}

ReportColours::ReportColours() {
  if (WantsColour()) terminal_ = std::cout.rdbuf(this);
}

ReportColours::~ReportColours() {
  if (terminal_ == nullptr) return;
  // Changing a stream's buffer clears its errors.
  const bool failed = !Send("") || !std::cout;
  std::cout.rdbuf(terminal_);
  if (failed) std::cout.setstate(std::ios::badbit);
}

int ReportColours::overflow(int letter) {
  if (letter == '\n') return Send("\n") ? letter : traits_type::eof();
  if (letter != traits_type::eof()) line_ += traits_type::to_char_type(letter);
  return traits_type::not_eof(letter);
}

bool ReportColours::Send(std::string_view ending) {
  const std::string text = Cat(Paint(line_, render::ToneOf(line_)), ending);
  line_.clear();
  return terminal_->sputn(text.data(), std::ssize(text)) == std::ssize(text);
}

}  // namespace gpuguard::cli
