#include "cli/commands/progress_line.h"

#include <unistd.h>

#include <iostream>
#include <utility>

#include "base/clock.h"
#include "base/text.h"

namespace gpuguard::cli {

constexpr size_t kFewLogs = 32;
constexpr uint64_t kRedrawNs = 100'000'000;

ProgressLine::ProgressLine(std::string_view verb, size_t total)
    : verb_(verb), total_(total), wanted_(total > kFewLogs && isatty(STDERR_FILENO) != 0) {}

void ProgressLine::Step() {
  ++steps_;
  const uint64_t now = Now(CLOCK_MONOTONIC);
  if (!wanted_ || (width_ != 0 && now - shown_ns_ < kRedrawNs)) return;
  const std::string line = Cat("gpuguard: ", verb_, " log ", steps_, " of ", total_);
  std::cerr << '\r' + line;
  width_ = line.size();
  shown_ns_ = now;
}

void ProgressLine::Clear() {
  if (width_ != 0) std::cerr << Cat('\r', std::string(std::exchange(width_, 0), ' '), '\r');
}

}  // namespace gpuguard::cli
