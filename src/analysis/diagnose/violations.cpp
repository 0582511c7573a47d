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

Suspect SideOfRace(log::Event work, const log::Event& replay) {
  const auto [node, nodes] = log::NodeOf(work);
  if (nodes != 0) {
    work.flags &= ~log::kCaptured;
    work.address = work.source = 0;
  }
  Suspect side = SuspectOf(work, 1);
  if (nodes == 0) return side;
  side.calls.node = node;
  side.calls.nodes = nodes;
  side.calls.replay = replay.site;
  side.calls.replay_flags = replay.flags;
  return side;
}

}  // namespace

CheckFinding DiagnoseViolation(const log::Violation& violation, const log::HeapView& heap) {
  CheckFinding finding{violation, {}};
  if (log::IsRace(violation)) {
    finding.suspects.push_back(SideOfRace(violation.suspects[0], violation.suspects[2]));
    if (violation.kind == log::ViolationKind::kHostWrite) return finding;
    finding.suspects.push_back(SideOfRace(violation.suspects[1], violation.call));
    return finding;
  }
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
