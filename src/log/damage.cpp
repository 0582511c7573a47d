#include "log/damage.h"

#include <algorithm>
#include <csignal>

#include "base/text.h"
#include "log/heap_index.h"
#include "log/live.h"
#include "log/seal.h"
#include "log/sections.h"
#include "log/usage.h"
#include "log/waits.h"

namespace gpuguard::log {
namespace {

// No process has so many threads inside the writer at one moment.
constexpr uint64_t kMostInterrupted = 4096;
constexpr uint64_t kLargestChunk = 32;
constexpr uint64_t kYear2116 = uint64_t{1} << 62;
constexpr uint64_t kTwoYearsNs = uint64_t{1} << 56;

void Lose(Snapshot& log, SectionId id) { log.damage.push_back(IsDamagedAt(id)); }

void Lose(Snapshot& log, SectionId id, uint64_t records) {
  if (records == 0) return;
  Lose(log, id);
  log.damage.back() += Cat(": ", Count(records, "record is", "records are"), " lost");
}

template <class Record>
std::span<const Record> Covered(std::span<const Record> records, const Seal& seal) {
  return records.first(std::min<size_t>(records.size(), seal.size));
}

bool IsBroken(const Seal& written, const Seal& now) {
  return written.checksum != 0 && (written.checksum != now.checksum || written.size != now.size);
}

uint64_t Shortfall(uint64_t expected, uint64_t found) {
  return expected - std::min(expected, found);
}

// A blank one is not.
bool IsGarbled(const Event& event) {
  return event.vendor > Vendor::kHip || std::max(event.start_ns, event.end_ns) > kYear2116;
}

bool IsSound(const Event& event) {
  return !IsGarbled(event) && event.start_ns != 0 && event.api != kNone;
}

// A slot that was being replaced has no sequence number, but is not blank.
uint64_t Interrupted(const Snapshot& log) {
  const auto ring = log.Table<Event>(kEvents);
  return std::ranges::count_if(
      ring.first(std::min(ring.size(), log.events.size() + kMostInterrupted * kLargestChunk)),
      [](const Event& slot) { return slot.sequence == 0 && slot.start_ns != 0; });
}

void CheckEvents(Snapshot& log) {
  Section& ring = log.header.sections[kEvents];
  // A copy of a live log has calls that are newer than its header.
  const size_t unsound = std::erase_if(log.events, [&](const Event& event) {
    return !IsSound(event) || Shortfall(event.sequence, ring.used) > UINT32_MAX;
  });
  const uint64_t expected = std::min<uint64_t>(Shortfall(ring.used, ring.dropped), ring.capacity);
  const uint64_t found = std::ranges::count_if(
      log.events, [&](const Event& event) { return event.sequence > ring.used - expected; });
  // A live writer can lap its reader, and a cut has been reported already.
  const bool countable = !log.running && log.header.file_size <= log.memory.size();
  uint64_t missing = countable ? Shortfall(expected, found) : 0;
  if (missing != 0) missing = Shortfall(missing, Interrupted(log));
  Lose(log, kEvents, std::max<uint64_t>(missing, unsound));
  // With no events, a diagnosis would look at the slots themselves.
  if (log.events.empty() && !log.running) ring.capacity = log.header.sections[kHeld].capacity = 0;
}

void CheckStreams(Snapshot& log) {
  if (log.running || log.streams.empty()) return;
  uint64_t sound = 0;
  uint64_t unsound = 0;
  for (size_t slot = 0; slot < log.streams.size(); ++slot) {
    const Stream& stream = log.streams[slot];
    if (stream.id == 0) continue;
    ++(stream.id % log.streams.size() == slot && stream.proved <= stream.submitted ? sound
                                                                                   : unsound);
  }
  Lose(log, kStreams, std::max(unsound, Shortfall(log.header.sections[kStreams].used, sound)));
}

void CheckFault(Snapshot& log) {
  Fault& fault = log.header.fault;
  const Seal& seal = log.header.fault_seal;
  if (fault.frozen == 0 && (seal.checksum == 0 || log.running)) return;
  // A process can be killed between the seal and the flag.
  if (fault.frozen == 0) {
    const auto evidence = log.Used<Unfinished>(kEvidence);
    log.evidence.assign(evidence.begin(), evidence.end());
  }
  const size_t unsound = std::erase_if(log.evidence, [](const Unfinished& calls) {
    return calls.count == 0 || !IsSound(calls.shown) || !IsWork(calls.shown.op);
  });
  fault.frozen = IsSound(fault.reporter) && fault.reporter.status != 0 ? 1 : 0;
  if (fault.frozen == 0) {
    log.damage.emplace_back("the log is damaged where it says whether there was a fault");
  } else if (unsound != 0 || IsBroken(seal, SealOfFault(log))) {
    log.damage.emplace_back("the evidence of the fault is not as it was written");
  }
}

void CheckEnding(Snapshot& log) {
  constexpr uint32_t kMostThreads = 1U << 22;
  Header& header = log.header;
  if (header.execs <= kMostThreads && header.skipped_exit_handlers <= 1 &&
      header.end_signal < NSIG) {
    return;
  }
  header.execs = header.skipped_exit_handlers = header.end_signal = 0;
  log.damage.emplace_back("the log is damaged where it says how the process ended");
}

void CheckFindings(Snapshot& log) {
  const auto lose = [&log](SectionId id, uint64_t unsound, uint64_t expected, uint64_t found) {
    // A section that is gone as a whole has been reported already.
    const bool countable = !log.running && log.header.sections[id].capacity != 0;
    Lose(log, id, std::max(unsound, countable ? Shortfall(expected, found) : 0));
  };
  size_t unsound = std::erase_if(log.ooms, [](const Oom& oom) {
    return oom.state > OomState::kUnrecovered || !IsSound(oom.call);
  });
  lose(kOoms, unsound, log.header.sections[kOoms].used,
       std::ranges::count(log.ooms, OomState::kUnrecovered, &Oom::state));

  unsound = std::erase_if(log.misuses, [](const Misuse& misuse) {
    const std::array events = {misuse.cause, misuse.reader, misuse.context};
    return misuse.certain > 1 || misuse.fate > Fate::kRead ||
           std::ranges::none_of(events, IsSound) || std::ranges::any_of(events, IsGarbled);
  });
  lose(kMisuses, unsound, log.header.misuses, log.misuses.size());

  unsound = std::erase_if(log.violations, [](const Violation& violation) {
    return violation.count == 0 || violation.kind > ViolationKind::kHostWrite ||
           violation.call.vendor > Vendor::kHip;
  });
  Lose(log, kChecks, unsound);
  const auto checks = log.Table<Violation>(kChecks);
  const Seal& seal = log.header.checks_seal;
  if (unsound == 0 && !checks.empty() &&
      (IsBroken(seal, SealOfChecks(Covered(checks, seal))) ||
       (!log.running && log.violations.size() < seal.size))) {
    Lose(log, kChecks);
  }
}

void CheckWaits(Snapshot& log) {
  const std::span<const Wait> slots = WaitSlots(log);
  const auto is_garbled = [](const Wait& wait) {
    return IsGarbled(wait.call) || std::max(wait.watched_ns, wait.longest_pause_ns) > kTwoYearsNs;
  };
  if (ReadWaits(log).summary.limit_ns > kTwoYearsNs || std::ranges::any_of(slots, is_garbled)) {
    log.header.sections[kHangs].capacity = 0;
    return Lose(log, kHangs);
  }
  // A closed slot keeps its content, and in format 1 a kill could find the newest one blank.
  const uint64_t blank = std::ranges::count_if(
      slots, [](const Wait& wait) { return wait.since_ns == 0 && wait.id == 0; });
  const bool orderly = log.header.exited != 0 && log.header.skipped_exit_handlers == 0;
  if (!log.running) Lose(log, kHangs, Shortfall(blank, orderly ? 0 : 1));
}

// For a section that has tables within it: `is_sound` may also throw ReadError.
template <class IsSound>
void DropUnless(Snapshot& log, SectionId id, IsSound is_sound) {
  try {
    if (is_sound()) return;
  } catch (const ReadError&) {
  }
  log.header.sections[id].capacity = 0;
  Lose(log, id);
}

void CheckNestedTables(Snapshot& log) {
  DropUnless(log, kUsage, [&log] {
    const std::optional<Usage> usage = ReadUsage(log);
    // It is laid out before the first call.
    return !usage || usage->header.accounts != 0 || log.header.sections[kEvents].used == 0;
  });
  DropUnless(log, kLive, [&log] {
    const LiveSection live = FindLiveSection(log.memory, log.header);
    return live.header == nullptr || !live.changes.empty();
  });
}

void CheckNames(Snapshot& log) {
  const auto index = std::make_shared<HeapIndex>();
  for (const SectionId id : {kProcess, kHeap}) {
    const auto bytes = log.Table<char>(id);
    if (log.running) {
      const auto& live = *reinterpret_cast<const Header*>(log.memory.data());
      index->Follow({bytes.data(), bytes.size()}, live.sections[id].used);
    } else {
      index->Add({bytes.data(), bytes.size()}, id == kHeap ? log.header.heap_tail : 0,
                 log.header.sections[id].used);
    }
  }
  log.heap = HeapView(index);
  // Records may have moved while a live log was being copied, and a cut has been reported already.
  const bool reported = log.header.file_size > log.memory.size() && !log.damage.empty();
  const bool broken = index->damaged() && log.header.origin.copy != Copy::kInterim;
  const bool has_host = log.header.host < kFirstRef || !log.heap.Bytes(log.header.host).empty();
  if (!reported && (broken || !has_host)) Lose(log, kHeap);
}

}  // namespace

std::string IsDamagedAt(SectionId id) {
  return Cat("the log is damaged where it keeps ", ContentOf(id));
}

std::string HasGrownBy(uint64_t bytes) {
  return Cat("the log has grown by ", Count(bytes, "byte"),
             " since it was written, as when a file is sent as text");
}

void FindDamage(Snapshot& log) {
  if (log.parts == Parts::kAll) {
    CheckEvents(log);
    CheckStreams(log);
  }
  CheckFault(log);
  CheckEnding(log);
  CheckFindings(log);
  CheckWaits(log);
  CheckNestedTables(log);
  CheckNames(log);
}

}  // namespace gpuguard::log
