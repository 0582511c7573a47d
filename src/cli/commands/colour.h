#pragma once

#include <streambuf>
#include <string>
#include <string_view>

#include "analysis/render/tone.h"

namespace gpuguard::cli {

// Whether stdout is a terminal that can show colour, and NO_COLOR does not forbid it.
bool WantsColour();

std::string Paint(std::string_view text, render::Tone tone);

// While one lives, each line on std::cout gets the colour of its tone, if colour is wanted.
class ReportColours : private std::streambuf {
 public:
  ReportColours();
  ~ReportColours() override;
  ReportColours(const ReportColours&) = delete;
  ReportColours& operator=(const ReportColours&) = delete;

 private:
  int overflow(int letter) override;
  int sync() override { return terminal_->pubsync(); }
  bool Send(std::string_view ending);

  std::streambuf* terminal_ = nullptr;
  std::string line_;
};

}  // namespace gpuguard::cli
