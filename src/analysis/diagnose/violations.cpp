#include "analysis/diagnose/violations.h"

namespace gpuguard::diagnose {
namespace {

Suspect SuspectOf(const log::Event& work, uint64_t count) {
  Suspect suspect{};
  suspect.calls.shown = work;
  suspect.calls.count = count;
  suspect.calls.first_launch = suspect.calls.last_launch = work.launch;
  return suspect;
}

}  // namespace

CheckFinding DiagnoseViolation(const log::Violation& violation, const log::HeapView& heap) {
  CheckFinding finding{violation, {}};
  if (violation.kind != log::ViolationKind::kOverrun) {
    Suspect& refused = finding.suspects.emplace_back(SuspectOf(violation.call, violation.count));
    refused.arguments = {violation.layout, std::string(heap.Bytes(violation.arguments))};
    return finding;
  }
  for (const log::Event& work : violation.suspects) {
    if (work.sequence == 0) break;
    finding.suspects.emplace_back(SuspectOf(work, 1)).evidence = {
        violation.alone != 0 ? "the padding changed while it alone ran" : "it was given the block"};
  }
  return finding;
}

}  // namespace gpuguard::diagnose
