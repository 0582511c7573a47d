#pragma once

#include <string>
#include <string_view>

#include "analysis/diagnose/findings.h"

namespace gpuguard::diagnose {

// What every kind of finding has.
struct Summary {
  std::string_view kind;
  std::string error;  // The vendor's name for it; empty if no call failed.
  bool certain = false;
  log::Event subject;  // The suspect that is singled out, or else the call that it is about.
};

Summary Summarise(const Finding& finding);

}  // namespace gpuguard::diagnose
