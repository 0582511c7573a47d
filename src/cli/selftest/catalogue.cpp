#include <algorithm>

#include "cli/selftest/check.h"

namespace gpuguard::selftest {

const std::vector<Check>& AllChecks() {
  static const std::vector<Check> all = [] {
    std::vector<Check> checks;
    for (const auto group : {RecordingChecks, MemoryChecks, RuntimeChecks, CostChecks, OrderChecks,
                             FaultChecks, MarkerChecks, GraphChecks}) {
      std::ranges::move(group(), std::back_inserter(checks));
    }
    // A GPU that recovers badly from a fault must not spoil the checks that need none.
    std::stable_partition(checks.begin(), checks.end(),
                          [](const Check& check) { return check.ending == Ending::kExit; });
    return checks;
  }();
  return all;
}

const Check* FindCheck(std::string_view name) {
  const auto found = std::ranges::find(AllChecks(), name, &Check::name);
  return found != AllChecks().end() ? &*found : nullptr;
}

}  // namespace gpuguard::selftest
