#pragma once

#include <string>
#include <string_view>

#include "diagnose/findings.h"
#include "log/reader.h"

// What a finding means and what to do next, shared by the text and the JSON.
namespace gpuguard::report {

struct Explanation {
  std::string_view key;  // Stable, for scripts.
  std::string what;
  std::string_view remedy;  // What would change it.
};

Explanation Explain(const log::Oom& oom, const log::HeapView& heap);

}  // namespace gpuguard::report
