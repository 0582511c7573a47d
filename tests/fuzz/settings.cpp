// Input: an environment, one variable a line.

#include "base/settings.h"

#include <algorithm>

#include "log/writer.h"
#include "tests/fuzz/target.h"

namespace gpuguard::fuzz {
namespace {

void Use(const Selector& selector) {
  if (selector.empty()) return;
  const auto again = Selector::Parse(selector.text());
  Require(again && again->text() == selector.text(), "a selector's text can be typed back in");
  for (const char* kernel : {"store", "_ZN2at6native6kernelIfLi4EEEvPT_i"}) {
    Require(again->ChoosesKernel(kernel) == selector.ChoosesKernel(kernel), "and chooses the same");
  }
  Require(again->ChoosesLaunch(7) == selector.ChoosesLaunch(7), "launches included");
}

void Run(std::string text) {
  std::ranges::replace(text, '\n', '\0');
  // Blocks of their own, so that a read past one variable is seen.
  std::vector<std::vector<char>> variables;
  std::vector<const char*> environment;
  for (size_t at = 0; at < text.size(); at += variables.back().size()) {
    const char* variable = text.c_str() + at;
    environment.push_back(variables.emplace_back(variable, variable + strlen(variable) + 1).data());
  }
  environment.push_back(nullptr);

  const Settings settings = ReadSettings(environment.data());
  Require(settings.log_size >= kMinLogSize && settings.log_size <= kMaxLogSize,
          "the log's size is within its limits");
  Require(settings.sync_timeout_ns != 0, "sync mode has a deadline");
  Require(settings.warnings.size() <= variables.size(), "a variable gets one warning at most");
  for (const std::string& warning : settings.warnings) {
    Require(warning.size() < 400, "a warning is short");
  }
  for (const auto& [first, last] : settings.fail_alloc.nth) {
    Require(first != 0 && first <= last, "a range of allocations is not empty");
  }
  Use(settings.sync);
  Use(settings.markers);
}

}  // namespace
}  // namespace gpuguard::fuzz

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  gpuguard::fuzz::Run(std::string(gpuguard::fuzz::View(data, size)));
  return 0;
}
