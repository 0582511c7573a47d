#include "analysis/diagnose/diagnose.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "analysis/diagnose/alarm.h"
#include "analysis/diagnose/caveats.h"
#include "analysis/diagnose/hangs.h"
#include "analysis/diagnose/ignored_failure.h"
#include "analysis/diagnose/in_flight.h"
#include "analysis/diagnose/member.h"
#include "analysis/diagnose/narrowing.h"
#include "analysis/diagnose/ranking.h"
#include "analysis/diagnose/violations.h"
#include "base/status.h"
#include "base/text.h"
#include "log/identity.h"
#include "log/markers.h"

namespace gpuguard::diagnose {
namespace {

std::optional<UnfinishedFinding> DiagnoseVanishing(const log::Snapshot& log) {
  const log::Header& header = log.header;
  if (!WasInterrupted(log) || header.stopped != 0 || header.fault.frozen != 0 || log.dump)
    return std::nullopt;
  UnfinishedFinding finding = DiagnoseInFlight(log);
  // Damage is no sign that there was work.
  const bool doubtful = !finding.caveats.empty() && log.damage.empty();
  if (finding.suspects.empty() && !doubtful && finding.open_calls.empty()) return std::nullopt;
  return finding;
}

std::vector<Suspect> FrozenSuspects(const log::Snapshot& log) {
  std::vector<Suspect> suspects;
  suspects.reserve(log.evidence.size());
  for (const log::Unfinished& calls : log.evidence) {
    suspects.push_back({calls, {calls.layout, std::string(log.heap.Bytes(calls.arguments))}});
  }
  for (const log::Hint& hint : log.Used<log::Hint>(log::kHints)) {
    if (hint.suspect >= suspects.size()) continue;
    Suspect& suspect = suspects[hint.suspect];
    (hint.kind == log::HintKind::kTensor ? suspect.tensors : suspect.hints).push_back(hint);
  }
  return suspects;
}

// Markers that went off long ago have had no part in a proof.
bool MarkersHadAPart(const log::Snapshot& log) {
  const bool at_times = log.heap.Text(log.header.markers_setting) == log::kAtTimes;
  const auto streams = log.Table<log::Stream>(log::kStreams);
  for (size_t slot = 0; slot < streams.size(); ++slot) {
    const log::Stream& stream = streams[slot];
    if (stream.marked == 0) continue;
    if (!at_times ||
        log::LandedMarker(log.markers, stream, slot) >= log::EndMarker(stream.proved)) {
      return true;
    }
  }
  return false;
}

Proof ProofAgainst(const log::Unfinished& only, const log::Event& reporter,
                   const log::Snapshot& log) {
  const log::Header& header = log.header;
  const log::Event& launch = only.shown;
  // Launches that lost their names or sites to a full log may have been folded wrongly.
  const bool one_kernel =
      only.count == 1 || (launch.kernel >= log::kFirstRef && launch.site.native != log::kDropped &&
                          launch.site.python != log::kDropped);
  if (launch.op != Op::kLaunch || !one_kernel || launch.device != reporter.device) {
    return Proof::kNone;
  }
  const bool by_node_markers = only.nodes > 1 && header.graph_markers != 0;
  const bool no_call = reporter.op == Op::kGuardWait || reporter.op == Op::kAlarm;
  if (no_call && reporter.launch == only.first_launch && !by_node_markers) return Proof::kSync;
  return by_node_markers || MarkersHadAPart(log) ? Proof::kMarkers : Proof::kElimination;
}

bool IsHardwareError(const log::Event& reporter) {
  const Error* error = FindError(reporter.vendor, reporter.status);
  return error != nullptr && error->type == ErrorClass::kHardware;
}

FaultFinding FaultOnRecord(const log::Snapshot& log) {
  const log::Fault& fault = log.header.fault;
  return {.reporter = fault.reporter,
          .suspects = FrozenSuspects(log),
          .caveats = CaveatsAboutLog(fault.lost, log),
          .echoes = fault.echoes,
          .alarm = fault.alarm};
}

// No call returned the error, so the dump takes its place.
FaultFinding FaultInDump(const log::Snapshot& log) {
  const log::Dump& dump = *log.dump;
  const uint64_t time_ns = dump.time_ns != 0 ? dump.time_ns : log.header.last_ns;
  const log::Event reporter = {.start_ns = time_ns,
                               .end_ns = time_ns,
                               .site = {},
                               .status = StatusOf(dump),
                               .flags = log::kReturned,
                               .op = Op::kAlarm};
  InFlight work = FindInFlight(log, &reporter);
  FaultFinding finding{reporter, Proof::kNone, std::move(work.suspects),
                       CaveatsAboutLog(work.lost, log)};
  finding.alarm.action = dump.aborts ? log::FaultAction::kAbort : log::FaultAction::kError;
  for (const std::string& damage : dump.damage)
    finding.caveats.push_back(Cat("Little is known, since ", damage, '.'));
  return finding;
}

// The dump may number the GPUs otherwise than the program does.
void TakeDeviceFromSuspects(FaultFinding& fault) {
  if (fault.reporter.device >= 0 || fault.suspects.empty()) return;
  const int16_t device = fault.suspects[0].calls.shown.device;
  const auto is_there = [&](const Suspect& one) { return one.calls.shown.device == device; };
  if (std::ranges::all_of(fault.suspects, is_there)) fault.reporter.device = device;
}

// No seal covers these, and the log may be anyone's.
bool IsLaterFault(const log::Event& reporter) {
  return reporter.sequence != 0 && reporter.op < Op::kAlarm && reporter.vendor <= Vendor::kHip &&
         reporter.memory <= log::Memory::kIpc &&
         reporter.stream_type <= log::StreamType::kUnknown &&
         IsFault(reporter.vendor, reporter.op, reporter.status);
}

void AddTensors(OomFinding& finding, const log::Snapshot& log) {
  const uint64_t sequence = finding.oom.call.sequence;
  for (const auto& shortage : log.Table<log::TensorShortage>(log::kTensorShortages)) {
    if (shortage.sequence == sequence) finding.tensors = shortage;
  }
  std::vector<log::Holder> all;
  for (const log::ListedHolder& listed : log.Table<log::ListedHolder>(log::kHolders)) {
    if (listed.sequence == sequence) all.push_back(listed.holder);
  }
  // Later failures may have taken their places.
  if (all.size() == finding.tensors.holders && all.size() > finding.holders.size()) {
    std::ranges::stable_sort(all, std::greater{}, &log::Holder::bytes);
    finding.holders = std::move(all);
  }
  const log::Header& header = log.header;
  const auto is_later = [&](const log::Oom& other) { return other.call.sequence > sequence; };
  finding.caught = finding.raised_by_pytorch() &&
                   ((header.origin.has_exit_status != 0 && header.origin.exit_status == 0) ||
                    header.launches >= finding.tensors.launches + log::kLaunchesOfRealWork ||
                    std::ranges::any_of(log.ooms, is_later));
}

}  // namespace

UnfinishedFinding DiagnoseInFlight(const log::Snapshot& log) {
  InFlight work = FindInFlight(log);
  Rank(work.suspects, kSuccess, -1, log.heap);
  return {std::move(work.suspects), OpenCalls(log), CaveatsAboutLog(work.lost, log),
          log.header.last_ns};
}

std::optional<FaultFinding> DiagnoseFault(const log::Snapshot& log) {
  const log::Fault& fault = log.header.fault;
  if (fault.frozen == 0 && !log.dump) return std::nullopt;
  if (fault.frozen != 0 && IsHardwareError(fault.reporter)) {
    return FaultFinding{fault.reporter, Proof::kNone, {}, {}, fault.echoes, true, fault.alarm};
  }
  FaultFinding finding = fault.frozen != 0 ? FaultOnRecord(log) : FaultInDump(log);
  if (fault.alarm.cause == log::AlarmCause::kTrap) {
    // The kernels with which HIP copies and sets have no trap in them.
    std::erase_if(finding.suspects,
                  [](const Suspect& suspect) { return !IsLaunch(suspect.calls.shown.op); });
  }
  finding.gpu = ReadGpuEvidence(log);
  const bool narrowed = log.damage.empty() && Narrow(finding, log);
  if (fault.frozen == 0) TakeDeviceFromSuspects(finding);
  Rank(finding.suspects, finding.reporter.status, finding.reporter.device, log.heap);
  ExplainAddress(finding, log.heap);
  FavourNamed(finding, log.heap);
  TraceToIgnoredFailure(log, finding);
  AddCaveats(finding, log);

  if (finding.caveats.empty() && finding.suspects.size() == 1) {
    Suspect& only = finding.suspects[0];
    finding.proof = ProofAgainst(only.calls, finding.reporter, log);
    if (narrowed && finding.proof != Proof::kNone) {
      finding.proof = only.calls.count == 1 ? finding.kernel_proof : Proof::kNone;
    }
    if (finding.proof != Proof::kNone) {
      finding.kernel_proof = finding.proof;
      only.evidence.back() = narrowed ? "the only unfinished launch of the faulting kernel"
                             : finding.proof == Proof::kMarkers
                                 ? "all other work had finished, or had not begun"
                                 : "all other work was proved finished";
    }
  }
  return finding;
}

FaultFinding DiagnoseLaterFault(const log::Snapshot& log, const log::Event& reporter) {
  FaultFinding finding{.reporter = reporter,
                       .suspects = {},
                       .caveats = {},
                       .hardware = IsHardwareError(reporter),
                       .later = true};
  if (finding.hardware) return finding;
  InFlight work = FindInFlight(log, &reporter, {}, Markers::kStale);
  std::erase_if(work.suspects, [&](const Suspect& suspect) {
    const int device = suspect.calls.shown.device;
    return device >= 0 && device != reporter.device;
  });
  finding.suspects = std::move(work.suspects);
  finding.caveats = CaveatsAboutLog(work.lost, log);
  Rank(finding.suspects, reporter.status, reporter.device, log.heap);
  AddCaveats(finding, log);
  return finding;
}

OomFinding DiagnoseOom(const log::Snapshot& log, const log::Oom& oom) {
  OomFinding finding{oom, log.running && oom.state == log::OomState::kPending};
  std::ranges::copy_if(oom.holders, std::back_inserter(finding.holders),
                       [](const log::Holder& holder) { return holder.blocks != 0; });
  AddTensors(finding, log);
  const auto usage = log::ReadUsage(log);
  finding.incomplete = usage ? usage->header.untracked_blocks != 0
                             : log.header.sections[log::kAllocations].dropped != 0;
  if (!usage) return finding;
  for (const log::Shortage& shortage : usage->shortages) {
    if (shortage.sequence == oom.call.sequence) finding.shortage = shortage;
  }
  for (const LeakFinding& leak : FindLeaks(*usage, log.heap)) {
    finding.growing.push_back(leak.account.site);
  }
  return finding;
}

bool IsFinding(const log::Misuse& misuse, const log::Header& header) {
  using enum log::MisuseKind;
  if (misuse.kind == kEmpty || misuse.kind > kForkAfterInit) return false;
  // What HIP gave as a refusal has turned out to be a fault.
  if (header.fault.frozen != 0 && misuse.cause.status == header.fault.reporter.status) {
    return false;
  }
  return misuse.kind != kFailedLaunch || misuse.ignored != 0;
}

std::vector<Finding> Diagnose(const log::Snapshot& log) {
  std::vector<Finding> findings;
  for (const log::Oom& oom : log.ooms) findings.emplace_back(DiagnoseOom(log, oom));
  for (log::Misuse misuse : log.misuses) {
    if (!log.damage.empty()) misuse.certain = 0;
    if (IsFinding(misuse, log.header)) findings.emplace_back(MisuseFinding{misuse});
  }
  for (log::Violation violation : log.violations) {
    if (!log.damage.empty()) violation.certain = 0;
    findings.emplace_back(DiagnoseViolation(violation, log.heap));
  }
  if (auto fault = DiagnoseFault(log)) findings.emplace_back(std::move(*fault));
  for (const log::Event& reporter : log.header.later_faults) {
    if (IsLaterFault(reporter)) findings.emplace_back(DiagnoseLaterFault(log, reporter));
  }
  if (auto hang = DiagnoseHang(log)) {
    findings.emplace_back(std::move(*hang));
  } else if (auto vanishing = DiagnoseVanishing(log)) {
    findings.emplace_back(std::move(*vanishing));
  }
  std::ranges::stable_sort(findings, {}, TimeOf);
  // A leak has no moment of its own, and must not stand before the failure that it led to.
  for (const LeakFinding& leak : FindLeaks(log)) findings.emplace_back(leak);
  return findings;
}

uint64_t TimeOf(const Finding& finding) {
  return std::visit([](const auto& which) { return which.time(); }, finding);
}

bool IsWait(const Finding& finding) {
  return std::holds_alternative<HangFinding>(finding) ||
         std::holds_alternative<UnfinishedFinding>(finding);
}

uint64_t FailureOrder(const Finding& finding) {
  if (std::holds_alternative<LeakFinding>(finding)) return UINT64_MAX - 1;
  const bool survivable = std::holds_alternative<MisuseFinding>(finding);
  return uint64_t{IsWait(finding)} << 63 | uint64_t{survivable} << 62 | TimeOf(finding) >> 2;
}

std::vector<log::Event> OpenCalls(const log::Snapshot& log) {
  std::vector<log::Event> calls;
  std::ranges::copy_if(log.events, std::back_inserter(calls),
                       [](const log::Event& event) { return (event.flags & log::kReturned) == 0; });
  return calls;
}

std::vector<FailedCalls> OtherErrors(const log::Snapshot& log) {
  std::vector<FailedCalls> errors;
  std::map<std::tuple<log::Ref, int, log::Site>, size_t> index;
  for (const log::Event& event : log.events) {
    if ((event.flags & log::kReturned) == 0 || event.status == kSuccess ||
        event.status == kNotReady || event.op == Op::kLastError ||
        (event.flags & log::kRefused) != 0 || IsFault(event.vendor, event.op, event.status)) {
      continue;
    }
    const auto [known, fresh] =
        index.try_emplace({event.api, event.status, event.site}, errors.size());
    if (fresh) errors.push_back({event, 0});
    ++errors[known->second].count;
  }
  return errors;
}

std::vector<std::string> Notices(const log::Snapshot& log) {
  std::vector<std::string> notices = log.heap.Notices(log.header.newest_notice);
  const auto add = [&](log::SectionId section, std::string_view what) {
    if (const uint64_t dropped = log.header.sections[section].dropped; dropped != 0) {
      notices.push_back(Cat("the log had no room for ", what, " (", dropped,
                            " dropped); raise GPUGUARD_LOG_SIZE"));
    }
  };
  notices.insert(notices.begin(), log.remarks.begin(), log.remarks.end());
  notices.insert(notices.begin(), log.damage.begin(), log.damage.end());
  if (log.header.stopped != 0) {
    notices.emplace_back("gpuguard failed and switched itself off; later calls are missing");
  }
  if (log::StateOf(log) == log::State::kUnknown) {
    notices.push_back(Cat("this copy was made while the process lived; the whole log is at ",
                          log.heap.Text(log.header.host), ':',
                          log.heap.Text(log.header.origin.live_path)));
  }
  std::ranges::move(WaitNotices(log), std::back_inserter(notices));
  add(log::kHeap, "some call sites or names");
  add(log::kAllocations, "the addresses of some live allocations");
  add(log::kOoms, "some allocation failures");
  add(log::kMisuses, "some stale errors, failed launches or spoiled captures");
  add(log::kChecks, "some findings of GPUGUARD_CHECK");
  add(log::kStreams, "some streams");
  std::ranges::move(LedgerNotices(log), std::back_inserter(notices));
  return notices;
}

}  // namespace gpuguard::diagnose
