#include "preload/verdict/evidence.h"

#include <algorithm>

#include "analysis/diagnose/alarm.h"
#include "analysis/diagnose/gpu_evidence.h"
#include "analysis/diagnose/in_flight.h"
#include "analysis/diagnose/ranking.h"
#include "base/mappings.h"
#include "base/text.h"
#include "log/seal.h"
#include "log/shared_memory.h"
#include "preload/record/gpu_report.h"

namespace gpuguard::preload {
namespace {

// An error tends to show soon after its fault, so the newest matter as much as the oldest.
void CutTo(size_t room, diagnose::InFlight& work) {
  auto& suspects = work.suspects;
  if (suspects.size() <= room) return;
  const auto from = suspects.begin() + static_cast<ptrdiff_t>(room / 2);
  const auto to = from + static_cast<ptrdiff_t>(suspects.size() - room);
  for (auto lost = from; lost != to; ++lost) work.lost += lost->calls.count;
  suspects.erase(from, to);
}

// As far as there is room: first those of the kernel that the GPU points to, and then the newest.
void AddTensors(const std::vector<diagnose::Suspect>& suspects, const log::Snapshot& log,
                size_t room, std::vector<log::Hint>& hints) {
  const diagnose::GpuEvidence gpu = diagnose::ReadGpuEvidence(log);
  for (const bool named : {true, false}) {
    for (size_t i = suspects.size(); i-- > 0;) {
      const diagnose::Suspect& suspect = suspects[i];
      if (suspect.tensors.empty() || hints.size() + suspect.tensors.size() > room) continue;
      const diagnose::Likeness likeness = gpu.PointsTo(log.heap.Text(suspect.calls.shown.kernel));
      if ((likeness != diagnose::Likeness::kNone) != named) continue;
      for (const log::Hint& tensor : suspect.tensors) hints.emplace_back(tensor).suspect = i;
    }
  }
}

void Store(diagnose::InFlight work, const log::Snapshot& log, log::Writer& writer) {
  const auto evidence = writer.Table<log::Unfinished>(log::kEvidence);
  CutTo(evidence.size(), work);
  std::vector<log::Hint> hints;
  // The suspects' names and sites matter more than their arguments.
  size_t room = writer.heap().capacity() / 8;
  for (size_t i = 0; i < work.suspects.size(); ++i) {
    const diagnose::Suspect& suspect = work.suspects[i];
    evidence[i] = suspect.calls;
    if (suspect.arguments.layout != log::kNone) {
      const std::string bytes = suspect.arguments.bytes.substr(0, room / 2);
      room -= bytes.size();
      evidence[i].layout = suspect.arguments.layout;
      evidence[i].arguments = writer.heap().AddText(bytes);
    }
    for (const log::Hint& hint : suspect.hints) hints.emplace_back(hint).suspect = i;
  }
  log::Header& header = writer.header();
  const auto table = writer.Table<log::Hint>(log::kHints);
  std::ranges::stable_sort(hints, std::greater{}, [&](const log::Hint& hint) {
    return diagnose::WeightOf(hint, header.fault.reporter.status);
  });
  hints.resize(std::min(hints.size(), table.size()));
  AddTensors(work.suspects, log, table.size(), hints);
  std::ranges::copy(hints, table.begin());
  header.sections[log::kHints].used = hints.size();
  header.sections[log::kEvidence].used = work.suspects.size();
  header.fault.lost = work.lost;
}

}  // namespace

// The vendors reserve the GPU's addresses as unreadable ranges, or map them from a device file.
HostMemory ReadHostMemory() {
  HostMemory ranges;
  for (const Mapping& mapping : ReadMappings()) {
    if (mapping.readable && !ContainsAny(mapping.path, {"/dev/nvidia", "/dev/kfd", "/dev/dri/"})) {
      ranges.emplace_back(mapping.begin, mapping.end);
    }
  }
  return ranges;
}

void StoreEvidence(log::Writer& writer, log::Snapshot frozen) {
  log::Fault& fault = writer.header().fault;
  StoreGpuReport(writer);
  frozen.header.gpu_report = writer.header().gpu_report;
  frozen.header.fault.alarm = fault.alarm;
  const HostMemory host = ReadHostMemory();
  diagnose::Survey(fault.alarm, frozen, host);
  Store(diagnose::FindInFlight(frozen, &fault.reporter, host), frozen, writer);
  const log::UnorderedAccess access;
  log::Publish(writer.header().fault_seal,
               log::SealOfFault(log::Read(writer.memory(), log::Parts::kWithoutEvents)));
  log::Publish(fault.frozen, 1);
}

}  // namespace gpuguard::preload
