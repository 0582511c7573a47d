#pragma once

#include <span>
#include <string>
#include <vector>

#include "log/labels.h"

namespace gpuguard::render {

// From the first to the last of a thread's consecutive calls with one label.
struct LabelSpan {
  std::string text;  // Printable.
  uint32_t thread = 0;
  uint64_t start_ns = 0;
  uint64_t end_ns = 0;
};

// `events` are oldest first, and so is the result. Inferred labels are left out.
std::vector<LabelSpan> LabelSpans(std::span<const log::Event> events, const log::Labels& labels);

}  // namespace gpuguard::render
