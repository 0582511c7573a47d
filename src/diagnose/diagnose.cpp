#include "diagnose/diagnose.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "diagnose/errors.h"
#include "log/unfinished.h"
#include "support/text.h"

namespace gpuguard::diagnose {
namespace {

// `device` is where the error was seen. A fault there is likelier than one on a peer, a kernel
// than a copy, and an earlier one than one that may never have started.
std::vector<Suspect> Rank(const std::vector<log::Unfinished>& unfinished, int device) {
  std::vector<Suspect> suspects;
  std::set<uint32_t> streams_seen;
  const auto elsewhere = [device](const log::Event& event) {
    return device >= 0 && event.device >= 0 && event.device != device;
  };
  for (const log::Unfinished& calls : unfinished) {
    Suspect& suspect = suspects.emplace_back(Suspect{calls, {}});
    if (elsewhere(calls.first)) suspect.evidence.push_back(Cat("on GPU ", calls.first.device));
    if (calls.first.status != kSuccess) {
      suspect.evidence.emplace_back("launches block, and this one returned the error");
    }
    if ((calls.first.flags & log::kReturned) == 0) {
      suspect.evidence.emplace_back("its call had not returned");
    }
    suspect.evidence.emplace_back(streams_seen.insert(calls.first.stream).second
                                      ? "the oldest unfinished work on its stream"
                                      : "not proved finished");
  }
  std::ranges::stable_sort(suspects, {}, [&](const Suspect& suspect) {
    const log::Event& event = suspect.calls.first;
    return std::tuple(event.status == kSuccess, elsewhere(event), !log::IsLaunch(event.op));
  });
  return suspects;
}

std::vector<std::string> DoubtsAbout(uint64_t lost, const log::Header& header) {
  std::vector<std::string> doubts;
  if (lost != 0) {
    doubts.push_back(Cat("The log no longer holds ", Count(lost, "more unfinished call"),
                         "; a larger GPUGUARD_LOG_SIZE keeps more."));
  }
  if (header.sections[log::kStreams].dropped != 0) {
    doubts.emplace_back("There were more streams than the log can follow.");
  }
  return doubts;
}

std::optional<UnfinishedFinding> DiagnoseVanishing(const log::Snapshot& log) {
  const log::Header& header = log.header;
  if (log.running || header.exited != 0 || header.stopped != 0 || header.fault.frozen != 0)
    return std::nullopt;
  const auto work = log::CollectUnfinished({log.events}, log.streams, std::nullopt);
  UnfinishedFinding finding{Rank(work.calls, -1), OpenCalls(log),
                            DoubtsAbout(work.lost, log.header), log.header.last_ns};
  if (work.calls.empty() && work.lost == 0 && finding.open_calls.empty()) return std::nullopt;
  return finding;
}

}  // namespace

std::optional<FaultFinding> DiagnoseFault(const log::Snapshot& log) {
  const log::Fault& fault = log.header.fault;
  if (fault.frozen == 0) return std::nullopt;
  const Error* error = FindError(fault.messenger.vendor, fault.messenger.status);
  if (error != nullptr && error->type == ErrorClass::kHardware) {
    return FaultFinding{fault.messenger, Proof::kNone, {}, {}, fault.echoes, true};
  }
  FaultFinding finding{fault.messenger, Proof::kNone, Rank(log.evidence, fault.messenger.device),
                       DoubtsAbout(fault.lost, log.header), fault.echoes};
  if (fault.blind != 0) {
    finding.doubts.emplace_back("Some launches may have been out of gpuguard's sight.");
  }
  if (error == nullptr || error->type != ErrorClass::kKernelFault) {
    finding.doubts.emplace_back("This error can come from outside the process.");
  }

  if (finding.doubts.empty() && finding.suspects.size() == 1) {
    const log::Unfinished& only = finding.suspects[0].calls;
    // Launches that lost their names or sites to a full log may have been folded wrongly.
    const bool one_kernel = only.count == 1 || (only.first.kernel >= log::kFirstRef &&
                                                only.first.site.native != log::kDropped &&
                                                only.first.site.python != log::kDropped);
    if (only.first.op == log::Op::kLaunch && one_kernel &&
        only.first.device == fault.messenger.device) {
      const bool waited =
          fault.messenger.op == log::Op::kGuardWait && fault.messenger.launch == only.first.launch;
      finding.proof = waited ? Proof::kSync : Proof::kElimination;
      finding.suspects[0].evidence = {"all other work was proved finished"};
    }
  }
  return finding;
}

OomFinding DiagnoseOom(const log::Snapshot& log, const log::Oom& oom) {
  return {oom, log.running && oom.state == log::OomState::kPending};
}

std::vector<Finding> Diagnose(const log::Snapshot& log) {
  std::vector<Finding> findings;
  for (const log::Oom& oom : log.ooms) findings.emplace_back(DiagnoseOom(log, oom));
  if (auto fault = DiagnoseFault(log)) findings.emplace_back(std::move(*fault));
  if (auto vanishing = DiagnoseVanishing(log)) findings.emplace_back(std::move(*vanishing));
  std::ranges::stable_sort(findings, {}, TimeOf);
  return findings;
}

uint64_t TimeOf(const Finding& finding) {
  return std::visit([](const auto& which) { return which.time(); }, finding);
}

uint64_t FailureOrder(const Finding& finding) {
  const uint64_t vanished = std::holds_alternative<UnfinishedFinding>(finding) ? 1 : 0;
  return vanished << 63 | TimeOf(finding) >> 1;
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
        event.status == kNotReady || event.op == log::Op::kLastError ||
        IsFault(event.vendor, event.op, event.status)) {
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
  if (log.header.stopped != 0) {
    notices.emplace_back("gpuguard failed and switched itself off; later calls are missing");
  }
  add(log::kHeap, "some call sites or names");
  add(log::kAllocations, "some live allocations");
  add(log::kOoms, "some allocation failures");
  add(log::kStreams, "some streams");
  return notices;
}

}  // namespace gpuguard::diagnose
