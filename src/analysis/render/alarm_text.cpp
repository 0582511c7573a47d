#include "analysis/render/alarm_text.h"

#include "analysis/render/event_text.h"
#include "analysis/render/gpu_text.h"

namespace gpuguard::render {
namespace {

using diagnose::Place;
using enum log::AlarmCause;

std::string BlockText(const log::Allocation& block, SiteNamer& namer) {
  const bool on_gpu = block.device >= 0 && block.memory != log::Memory::kPinned;
  return Cat("the block allocated at ", namer.Place(block.site, block.flags), " (",
             HumanBytes(block.bytes), on_gpu ? Cat(" on GPU ", block.device) : "",
             block.memory != log::Memory::kDevice ? Cat(", ", NameOf(block.memory)) : "", ')');
}

// Why an access to a live block can fault.
std::string_view Obstacle(const log::Allocation& block, const diagnose::FaultFinding& fault,
                          const log::Header& header) {
  if ((fault.alarm.flags & log::kReadOnly) != 0) return "; the page is read-only";
  const auto known = [&](int device) { return device >= 0 && device < std::ssize(header.peers); };
  const int device = fault.reporter.device;
  if (block.memory == log::Memory::kPinned || !known(device) || !known(block.device) ||
      device == block.device) {
    return "";
  }
  const bool off =
      block.memory == log::Memory::kDevice && (header.peers[device] >> block.device & 1) == 0;
  return off ? "; peer access is off" : "; that is another GPU's";
}

std::string CauseText(const log::Alarm& alarm) {
  switch (alarm.cause) {
    case kTrap:
      return "a trap: a failed assert, an abort() or a __builtin_trap() in a kernel";
    case kBeyondAperture:
      return "an access beyond the GPU's address range: a wild pointer, or a huge offset";
    case kIllegalInstruction:
      return "an illegal instruction";
    case kReset:
      return "a reset of the GPU after a hang";
    case kEcc:
      return "an uncorrectable memory error";
    case kMemoryFault:
      return "a memory fault";
    default:
      return Cat("that a queue has stopped, with HSA status ", Hex(alarm.code));
  }
}

}  // namespace

std::string_view NameOf(log::AlarmCause cause) {
  constexpr std::string_view kNames[] = {
      "",      "memory-fault", "trap", "aperture-violation", "illegal-instruction", "queue-error",
      "reset", "ecc"};
  const auto index = static_cast<size_t>(cause);
  return index < std::size(kNames) ? kNames[index] : "unknown";
}

std::string_view NameOf(Place::Kind kind) {
  constexpr std::string_view kNames[] = {"null", "low",    "inside", "freed",
                                         "past", "before", "host",   "unknown"};
  return kNames[static_cast<size_t>(kind)];
}

std::string PlaceText(const Place& place, const diagnose::FaultFinding& fault,
                      const log::Snapshot& log, SiteNamer& namer) {
  const log::Freed& where = place.where;
  const std::string distance = HumanBytes(place.distance);
  const std::string into = place.distance != 0 ? Cat(distance, " into ") : "at the start of ";
  switch (place.kind) {
    case Place::Kind::kNull:
      return place.distance == 0 ? "a null pointer, or one a little past it"
                                 : Cat(distance, " past a null pointer");
    case Place::Kind::kLow:
      return "below 4 GiB: a large offset from a null pointer, or a pointer cut to 32 bits";
    case Place::Kind::kInside:
      return Cat(into, BlockText(where.block, namer), Obstacle(where.block, fault, log.header));
    case Place::Kind::kFreed:
      return Cat(into, BlockText(where.block, namer), ", which was freed at ",
                 namer.Place(where.site, where.flags));
    case Place::Kind::kPast:
      return Cat(place.distance != 0 ? distance : "just", " past ", BlockText(where.block, namer));
    case Place::Kind::kBefore:
      return Cat("up to ", distance, " before ", BlockText(where.block, namer));
    case Place::Kind::kHost:
      return "in the host's memory, in no block that was pinned or registered";
    case Place::Kind::kUnknown:
      break;
  }
  return "in no block that gpuguard knows of, and near none";
}

std::string_view FaultActionText(log::FaultAction action) {
  using enum log::FaultAction;
  switch (action) {
    case kError:
      return "HIP's calls return this error from here on, as GPUGUARD_HIP_FAULT=error asks.";
    case kErrorFromRocm:
      return "ROCm returns an error from every call from here on.";
    case kAbortForCoreFile:
      return "ROCm aborts because the core-file limit is not 0; after ulimit -c 0 it returns an "
             "error.";
    case kAbortByVariable:
      return "ROCm aborts because HIP_SKIP_ABORT_ON_GPU_ERROR is off; unset it to get an error.";
    case kAbortForOtherQueues:
      return "ROCm aborts: GPUGUARD_HIP_FAULT=error cannot end the waits of a library other than "
             "HIP.";
    case kAbortForLackOfMeans:
      return "ROCm aborts: gpuguard could not set up GPUGUARD_HIP_FAULT=error in this process.";
    case kExit:
      return "gpuguard ends the process before ROCm can abort it.";
    case kAbort:
      break;
  }
  return "ROCm aborts the process; GPUGUARD_HIP_FAULT=error (experimental) gives an error instead.";
}

void WriteAlarm(FindingWriter& out, const diagnose::FaultFinding& fault) {
  if (fault.places.empty()) out.Item("ROCm reported ", CauseText(fault.alarm), '.');
  WriteAddress(out, fault);
}

void WriteAddress(FindingWriter& out, const diagnose::FaultFinding& fault) {
  const log::Alarm& alarm = fault.alarm;
  const std::string_view access = NameOf(fault.gpu.access);
  for (const Place& place : fault.places) {
    const std::string text = PlaceText(place, fault, out.log(), out.namer());
    if (&place == &fault.places.front()) {
      out.Item("Faulting address ", Hex(alarm.address),
               (alarm.flags & log::kImprecise) != 0 ? " (which may be inexact)" : " (its page)",
               access.empty() ? "" : Cat(", ", access, " access"), ": ", text);
    } else {
      out.Detail("and also ", text);
    }
  }
}

}  // namespace gpuguard::render
