#pragma once

#include <optional>
#include <vector>

#include "analysis/diagnose/findings.h"
#include "analysis/render/call_roles.h"
#include "log/reader.h"

namespace gpuguard::render::html {

struct ShownCall {
  log::Event event;
  CallRole role = CallRole::kNone;
  uint64_t end_ns = 0;  // For a call or a polling loop that goes on, as far as it is known to.
  bool key = false;     // A finding names it.
  bool near = false;    // It is listed outside any fold.
};

// The calls around the first failure, or else the last ones.
struct Window {
  std::vector<ShownCall> calls;  // In the order in which they were made.
  uint64_t zero_ns = 0;          // When the call in its middle began.
  uint64_t zero_sequence = 0;
  std::optional<uint64_t> failure_ns;
  std::optional<uint64_t> unproved_until_ns;
};

// For both, `findings` have the leading one first. A leak has no failure time.
std::optional<uint64_t> FailureTime(const std::vector<diagnose::Finding>& findings);
Window ChooseWindow(const log::Snapshot& log, const std::vector<diagnose::Finding>& findings);

}  // namespace gpuguard::render::html
