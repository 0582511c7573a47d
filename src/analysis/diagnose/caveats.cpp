#include "analysis/diagnose/caveats.h"

#include <algorithm>

#include "base/status.h"
#include "base/text.h"

namespace gpuguard::diagnose {
namespace {

constexpr std::pair<log::BlindSpot, std::string_view> kBlindSpots[] = {
    {log::kUnfollowedLaunch,
     "The program uses a deprecated or multi-device launch, or a graphics command list, which "
     "gpuguard does not follow."},
    {log::kMps,
     "The GPU is shared through MPS, where one client's fault comes back in every client."},
    {log::kDeviceGraph,
     "A graph was instantiated for device launch, and a kernel can launch it out of gpuguard's "
     "sight."},
    {log::kDynamicParallelism,
     "The program uses dynamic parallelism, so the fault may be in a kernel that a suspect "
     "launched."},
    {log::kDumpArmed,
     "While the driver is set to write a core dump, waits and markers can succeed behind a fault, "
     "so the cause may be work that seemed finished."},
    {log::kOptix, "OptiX is loaded, and its launches are out of gpuguard's sight."},
    {log::kGraphicsContext,
     "A context is shared with a graphics API, whose work is out of gpuguard's sight."},
};

void AddBlindSpots(uint32_t blind, std::vector<std::string>& caveats) {
  // An unfollowed launch sets kBypassedHooks too, but has a more exact sentence.
  if ((blind & log::kUnfollowedLaunch) != 0) blind &= ~log::kBypassedHooks;
  for (const auto& [spot, text] : kBlindSpots) {
    if ((blind & spot) != 0) caveats.emplace_back(text);
    blind &= ~spot;
  }
  if (blind != 0) {
    caveats.emplace_back(
        "Some launches may have been out of gpuguard's sight; the report's notes say which.");
  }
}

}  // namespace

std::vector<std::string> CaveatsAboutLog(uint64_t lost, const log::Snapshot& log) {
  std::vector<std::string> caveats;
  if (!log.damage.empty()) {
    caveats.emplace_back("The log is damaged, so work may be missing here or be named wrongly.");
  } else if (lost != 0 && log.header.fault.frozen == 0 &&
             log.header.sections[log::kEvents].dropped == 0) {
    caveats.push_back(
        Cat(Count(lost, "more call was", "more calls were"), " still being recorded."));
  } else if (lost != 0) {
    caveats.push_back(Cat("The log has wrapped over ", Count(lost, "more unfinished call"),
                          "; a larger GPUGUARD_LOG_SIZE keeps more."));
  }
  if (log.header.sections[log::kStreams].dropped != 0) {
    caveats.emplace_back("There were more streams than the log can follow.");
  }
  return caveats;
}

void AddCaveats(FaultFinding& fault, const log::Snapshot& log) {
  const uint32_t blind = log.header.fault.blind & ~log::kDumpArmed;
  AddBlindSpots(MayHaveSwallowedFault(log) ? blind | log::kDumpArmed : blind, fault.caveats);
  const Error* error = FindError(fault.reporter.vendor, fault.reporter.status);
  if (error == nullptr || error->type != ErrorClass::kKernelFault ||
      fault.alarm.cause == log::AlarmCause::kReset) {
    fault.caveats.emplace_back("This error can come from outside the process.");
  }
  if (fault.later) {
    fault.caveats.emplace_back("An earlier fault has a verdict of its own, and may be the cause.");
  }
  if (fault.suspects.size() < 2 || log.header.markers_setting == log::kNone) return;
  const auto any_has = [&](log::EventFlag flag) {
    return std::ranges::any_of(
        fault.suspects, [flag](const Suspect& one) { return (one.calls.shown.flags & flag) != 0; });
  };
  if (any_has(log::kProgrammatic)) {
    fault.caveats.emplace_back(
        "A programmatic launch may overlap the kernel before it, so markers cannot tell them "
        "apart.");
  }
  if (any_has(log::kAnyOrder)) {
    fault.caveats.emplace_back(
        "An any-order launch may overlap the work before it, so markers cannot tell them apart.");
  }
}

}  // namespace gpuguard::diagnose
