#include "analysis/render/race_text.h"

#include "analysis/render/event_text.h"
#include "base/text.h"

namespace gpuguard::render {
namespace {

bool IsReuse(const log::Violation& race) { return race.failure.address != 0; }

bool IsWithinGraph(const log::Violation& race) {
  return race.suspects[0].sequence == race.suspects[1].sequence;
}

std::string StreamOfWork(const log::Event& work, const log::Event& other) {
  const std::string gpu = work.device != other.device ? Cat(" of GPU ", work.device) : "";
  if (work.stream_type == log::StreamType::kPerThread) {
    return Cat("the per-thread stream of thread ", work.thread, gpu);
  }
  return Cat(work.stream_type == log::StreamType::kLegacy ? "the " : "", StreamText(work), gpu);
}

// Why a default stream gives no order here.
std::string_view DefaultStreamNote(const log::Event& a, const log::Event& b) {
  using enum log::StreamType;
  const auto either_is = [&](auto type) { return a.stream_type == type || b.stream_type == type; };
  if (either_is(kPerThread)) return "A per-thread default stream waits only for the legacy one.";
  return either_is(kLegacy) && either_is(kNonBlocking)
             ? "The default stream and a non-blocking stream do not wait for each other."
             : "";
}

std::string UseText(const log::Event& work, log::Access access, uint16_t argument) {
  if (work.op == Op::kAlloc) return "allocates the memory";
  if (work.op == Op::kFree) return "frees the memory";
  const std::string_view name = NameOfAccess(access);
  return Cat(name.empty() ? "use" : name, "s the memory",
             work.op == Op::kLaunch ? Cat(", through argument ", argument + 1) : "");
}

}  // namespace

std::string_view NameOfAccess(log::Access access) {
  return access == log::Access::kUnknown ? "" : access == log::Access::kRead ? "read" : "write";
}

std::string_view CauseOfRace(const log::Violation& race) {
  if (race.kind == log::ViolationKind::kHostWrite) return "host-write";
  if (race.kind == log::ViolationKind::kMissingRecordStream) return "missing-record-stream";
  if (race.suspects[1].op == Op::kFree) return "early-free";
  return IsWithinGraph(race) ? "missing-edge" : "missing-wait";
}

std::string RemedyOfRace(const log::Violation& race, SiteNamer& namer) {
  const log::Event& earlier = race.suspects[0];
  const log::Event& later = race.suspects[1];
  const std::string first = StreamOfWork(earlier, later);
  const std::string second = StreamOfWork(later, earlier);
  if (race.kind == log::ViolationKind::kHostWrite) {
    return Cat("Wait for ", first, ", or for an event recorded after the copy, before the buffer ",
               "is written or freed.");
  }
  if (race.kind == log::ViolationKind::kMissingRecordStream) {
    const log::Freed& freed = race.hint.where;
    return Cat("Call record_stream on the tensor, with ", first, ", before it is freed at ",
               namer.Place(freed.site, freed.flags), "; or have ", second, " wait for ", first,
               " before ", namer.Place(later), '.');
  }
  if (IsWithinGraph(race)) {
    return "Give the graph an edge between the two: in a capture, have the second's stream wait "
           "for an event recorded after the first.";
  }
  // A node's own line ran only in the capture.
  const auto place = [&](const log::Event& work, const log::Event& replay) {
    return namer.Place(log::NodeOf(work).second != 0 ? replay : work);
  };
  const std::string_view in_python = later.op == Op::kFree ? "record_stream" : "wait_stream";
  const std::string_view call = race.call.site.python != log::kNone ? in_python
                                : later.vendor == Vendor::kHip      ? "hipStreamWaitEvent"
                                                                    : "cudaStreamWaitEvent";
  return Cat("Have ", second, " wait for ", first, " (", call, "), after ",
             place(earlier, race.suspects[2]), " and before ", place(later, race.call), '.');
}

void WriteRace(FindingWriter& out, const diagnose::CheckFinding& finding) {
  const log::Violation& race = finding.violation;
  const log::Event& earlier = race.suspects[0];
  const log::Event& later = race.suspects[1];
  const log::Freed& where = race.hint.where;
  const bool by_host = race.kind == log::ViolationKind::kHostWrite;
  out.Headline(Style::kFailure, earlier.device,
               by_host               ? "race: pinned memory changed under a copy"
               : IsReuse(race)       ? "race: a freed tensor's memory was reused too early"
               : IsWithinGraph(race) ? "race between two branches of a graph"
                                     : "race between two streams");
  out.Work(Style::kHeading, "First: ", finding.suspects[0]);
  out.Detail(UseText(earlier, race.accesses[0], race.hint.argument));
  if (by_host) {
    out.Item("The host wrote or unmapped its source before waiting for it. That showed at ",
             out.Name(later), " at ", out.Place(later), '.');
  } else {
    out.Work(Style::kHeading, "Then, with nothing to order them: ", finding.suspects[1]);
    out.Detail(UseText(later, race.accesses[1], race.hint.offset));
  }

  const log::Allocation& block = where.block;
  out.Item(
      "Memory: ", Hex(race.hint.value), ", at byte ", race.hint.value - block.address, " of a ",
      block.memory == log::Memory::kTensor ? "tensor" : Cat(NameOf(block.memory), " block"), " of ",
      HumanBytes(block.bytes), race.count > 1 ? Cat(" (", race.count, " such races)") : "");
  out.Site("allocated at", {.site = block.site, .flags = block.flags});
  if (IsReuse(race)) {
    out.Site("freed at", {.site = where.site, .flags = where.flags});
    out.Site("reused at", race.failure);
  }
  if (race.certain == 0) out.Item("What a kernel touches is inferred from its arguments.");
  const std::string_view note = DefaultStreamNote(earlier, later);
  if (!note.empty() && !by_host && !IsWithinGraph(race) && !IsReuse(race)) out.Item(note);
  out.NextStep(RemedyOfRace(race, out.namer()));
}

}  // namespace gpuguard::render
