#include "analysis/render/tone.h"

#include <utility>

namespace gpuguard::render {

Tone ToneOf(std::string_view line) {
  using enum Tone;
  // The first that matches counts.
  constexpr std::pair<std::string_view, Tone> kOpenings[] = {
      {"gpuguard: likely leak", kWarning},
      {"gpuguard: possible hang", kWarning},
      {"gpuguard: the process vanished", kWarning},
      {"gpuguard: ", kFailure},
      {"First failure", kFailure},
      {"No failure found in", kWarning},
      {"No failure", kGood},
      {"No log shows", kWarning},
      {"Run: ", kHeading},
      {"Note: ", kWarning},
      {"Process: ", kHeading},
      {"  Faulting kernel", kHeading},
      {"  To ", kNextStep},
  };
  for (const auto& [opening, tone] : kOpenings) {
    if (line.starts_with(opening)) return tone;
  }
  return kPlain;
}

}  // namespace gpuguard::render
