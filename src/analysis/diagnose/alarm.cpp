#include "analysis/diagnose/alarm.h"

#include <algorithm>

#include "analysis/diagnose/ranking.h"
#include "base/text.h"
#include "model/parameters.h"

namespace gpuguard::diagnose {
namespace {

using enum Place::Kind;

// The hardware names a page, and not the byte.
constexpr uint64_t kPage = 4096;
constexpr uint64_t kNearNull = uint64_t{1} << 20;
constexpr uint64_t kLowestGpuAddress = uint64_t{1} << 32;
// A block that is further away than this, and than its own size, is no explanation by itself.
constexpr uint64_t kNeighbourhood = uint64_t{64} << 20;

// NVIDIA maps memory in pieces of this size, so an overrun can go so far before it faults.
constexpr uint64_t kCudaMapping = uint64_t{2} << 20;

uint64_t EndOf(const log::Allocation& block) { return block.address + block.bytes; }

bool HasGpuAddresses(const log::Allocation& block, Vendor vendor) {
  return block.address != 0 && block.vendor == vendor && block.memory != log::Memory::kArray &&
         block.memory != log::Memory::kTensor;
}

bool Touches(const log::Allocation& block, uint64_t page) {
  return block.address <= page ? page < EndOf(block) : block.address - page < kPage;
}

// Whether the argument is null, as it was in a launch that ended well.
bool IsOptional(const Suspect& suspect, size_t argument) {
  return std::ranges::any_of(suspect.hints, [argument](const log::Hint& hint) {
    return hint.argument == argument && hint.in_struct == 0 && hint.kind == log::HintKind::kNull &&
           hint.before == log::Before::kSame;
  });
}

// A wild index leaps over other blocks, so the nearest says little of where it started from.
bool IsTooFarToRank(const Place& place) {
  const log::Allocation& block = place.where.block;
  return (place.kind == kPast || place.kind == kBefore) && block.vendor == Vendor::kCuda &&
         place.distance > std::max(kCudaMapping, block.bytes);
}

// The first argument that holds an address from `begin` up to `end`, counted from 0.
std::optional<size_t> PointerInto(const Suspect& suspect, uint64_t begin, uint64_t end,
                                  const log::HeapView& heap) {
  const auto parameters = ParametersOf(suspect.calls.shown.kernel, suspect.arguments.layout, heap);
  for (size_t index = 0; index < parameters.size(); ++index) {
    // A small number is no null pointer.
    if (begin < kLowestGpuAddress && !parameters[index].is_pointer) continue;
    if (IsOptional(suspect, index)) continue;
    const std::string_view bytes = parameters[index].In(suspect.arguments.bytes).value_or("");
    for (size_t at = 0; at + sizeof(uint64_t) <= bytes.size(); at += sizeof(uint64_t)) {
      const uint64_t word = WordIn(bytes.substr(at));
      if (begin <= word && word < end) return index;
    }
  }
  return std::nullopt;
}

std::optional<size_t> PointerTo(const Place& place, uint64_t page, const Suspect& suspect,
                                const log::HeapView& heap) {
  const log::Allocation& block = place.where.block;
  if (block.address != 0) return PointerInto(suspect, block.address, EndOf(block), heap);
  return PointerInto(suspect, place.kind == kNull ? 0 : page, page + kPage, heap);
}

std::string_view Target(Place::Kind kind) {
  switch (kind) {
    case kPast:
    case kBefore:
      return "points into the block beside the faulting address";
    case kInside:
    case kFreed:
      return "points into the block of the faulting address";
    case kNull:
      return "is null or nearly so, as the faulting address is";
    default:
      return "points to the faulting page";
  }
}

// The addresses behind a fenced block are kept for it, and so are its own once it is freed.
std::optional<Place> PlaceAtFence(const log::Alarm& alarm) {
  const uint64_t page = alarm.address;
  const log::Allocation& holder = alarm.holder.block;
  if (holder.address != 0 && alarm.holder.sequence == 0) return std::nullopt;
  if ((alarm.below.flags & log::kFenced) != 0) {
    const Place past{kPast, page - EndOf(alarm.below), {alarm.below, 0, {}}};
    if (!IsTooFarToRank(past)) return past;
  }
  if ((holder.flags & log::kFenced) == 0) return std::nullopt;
  return Place{kFreed, page - std::min(page, holder.address), alarm.holder};
}

std::vector<Place> PlacesOf(const FaultFinding& finding, const log::HeapView& heap) {
  const log::Alarm& alarm = finding.alarm;
  if (const std::optional<Place> fenced = PlaceAtFence(alarm)) return {*fenced};
  const uint64_t page = alarm.address;
  const auto is_given = [&](const Place& place) {
    return std::ranges::any_of(finding.suspects, [&](const Suspect& suspect) {
      return PointerTo(place, page, suspect, heap).has_value();
    });
  };
  std::vector<Place> places;
  if (const log::Allocation& block = alarm.holder.block; block.address != 0) {
    const bool live = alarm.holder.sequence == 0;
    places.push_back({live ? kInside : kFreed, page - std::min(page, block.address), alarm.holder});
  } else if (page < kNearNull) {
    return {{kNull, page}};
  } else if ((alarm.flags & log::kInHostMemory) != 0) {
    places.push_back({kHost});
  }
  if (!places.empty() && (places[0].kind == kInside || is_given(places[0]))) return places;

  // An overrun often lands in what was once another block, or in the host's memory.
  std::vector<Place> beside;
  if (alarm.below.address != 0) {
    beside.push_back({kPast, page - EndOf(alarm.below), {alarm.below, 0, {}}});
  }
  if (alarm.above.address != 0) {
    beside.push_back({kBefore, alarm.above.address - page, {alarm.above, 0, {}}});
  }
  std::ranges::stable_sort(
      beside, {}, [&](const Place& place) { return std::pair(!is_given(place), place.distance); });
  for (const Place& place : beside) {
    const bool given = is_given(place);
    // No further than an index of 32 bits reaches with the widest elements.
    const uint64_t reach = given ? 16 * kLowestGpuAddress : kNeighbourhood;
    if (place.distance > std::max(reach, place.where.block.bytes)) continue;
    if (given) std::erase_if(places, [](const Place& other) { return other.kind == kHost; });
    places.insert(given ? places.begin() : places.end(), place);
    break;
  }
  if (places.empty()) places.push_back({page < kLowestGpuAddress ? kLow : kUnknown});
  return places;
}

}  // namespace

void Survey(log::Alarm& alarm, const log::Snapshot& log, const HostMemory& host) {
  if ((alarm.flags & log::kHasAddress) == 0) return;
  const uint64_t page = alarm.address;
  const Vendor vendor = log.header.fault.reporter.vendor;
  for (const log::Freed& freed : log.Used<log::Freed>(log::kFreed)) {
    if (HasGpuAddresses(freed.block, vendor) && Touches(freed.block, page) &&
        freed.sequence > alarm.holder.sequence) {
      alarm.holder = freed;
    }
  }
  for (const log::Allocation& block : log.Used<log::Allocation>(log::kAllocations)) {
    if (!HasGpuAddresses(block, vendor)) continue;
    if (Touches(block, page)) {
      alarm.holder = {block, 0, {}};
    } else if (block.address < page) {
      if (EndOf(block) > EndOf(alarm.below)) alarm.below = block;
    } else if (alarm.above.address == 0 || block.address < alarm.above.address) {
      alarm.above = block;
    }
  }
  if (std::ranges::any_of(host, [page](auto at) { return at.first <= page && page < at.second; })) {
    alarm.flags |= log::kInHostMemory;
  }
}

void ExplainAddress(FaultFinding& finding, const log::HeapView& heap) {
  if ((finding.alarm.flags & log::kHasAddress) == 0) return;
  finding.places = PlacesOf(finding, heap);
  const Place& place = finding.places[0];
  if (IsTooFarToRank(place)) return;
  std::vector<Suspect> given;
  std::vector<Suspect> others;
  for (Suspect& suspect : finding.suspects) {
    const auto argument = PointerTo(place, finding.alarm.address, suspect, heap);
    if (argument) {
      suspect.evidence.insert(suspect.evidence.begin(),
                              Cat("argument ", *argument + 1, ' ', Target(place.kind)));
      suspect.weight += kFitsTheAddress;
    }
    (argument ? given : others).push_back(std::move(suspect));
  }
  std::ranges::move(others, std::back_inserter(given));
  finding.suspects = std::move(given);
}

}  // namespace gpuguard::diagnose
