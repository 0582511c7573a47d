#include "log/sections.h"

#include <algorithm>

#include "base/settings.h"
#include "base/text.h"
#include "log/hint.h"
#include "log/misuse.h"
#include "log/tensors.h"
#include "log/violation.h"

namespace gpuguard::log {
namespace {

constexpr auto kFindings = References::kFindings;
constexpr auto kWhileThereIsRoom = References::kWhileThereIsRoom;

constexpr SectionType kTypes[] = {
    {kProcess, "whose log it is", 1, 0, References::kNone, true},
    {kEvents, "calls", sizeof(Event), 384},
    {kHeld, "older unfinished calls", sizeof(Event), 8, kWhileThereIsRoom},
    {kEvidence, "the suspects of a fault", sizeof(Unfinished), 32, kFindings, true},
    {kStreams, "the streams' progress", sizeof(Stream), 8},
    {kAllocations, "live allocations", sizeof(Allocation), 107, kWhileThereIsRoom, true},
    {kOoms, "allocation failures", sizeof(Oom), 4, kFindings},
    {kFreed, "freed blocks", sizeof(Freed), 16, kWhileThereIsRoom, true},
    {kFreedTensors, "freed tensors", sizeof(Freed), 16, kWhileThereIsRoom, true},
    {kTensorShortages, "PyTorch's cache at failures", sizeof(TensorShortage), 1},
    {kHolders, "the holders at failures", sizeof(ListedHolder), 4, kFindings},
    {kDetails, "arguments and graphs", 1, 128},
    {kMarkers, "markers", 1, 8},
    {kHints, "hints about arguments", sizeof(Hint), 8, kFindings, true},
    {kMisuses, "misleading errors", sizeof(Misuse), 8, kFindings, true},
    {kHangs, "waiting threads", 1, 8, kFindings, true},
    {kUsage, "the accounts of memory", sizeof(uint64_t), 32, kWhileThereIsRoom},
    {kChecks, "findings of GPUGUARD_CHECK", sizeof(Violation), 8, kFindings, true},
    {kLive, "labels and changes of settings", 1, 0},
    {kHeap, "names and call sites", 1, 0, References::kNone, true},
};

const SectionType& TypeOf(SectionId id) { return *std::ranges::find(kTypes, id, &SectionType::id); }

uint64_t SizeOf(const Section& section) { return uint64_t{section.capacity} * section.record_size; }
bool IsAbsent(const Section& section) { return section.offset == 0 && SizeOf(section) == 0; }

bool IsSound(const SectionType& type, const Section& section, uint64_t begin, uint64_t end) {
  // This part of the largest log bounds what reading it can cost.
  const uint64_t divisor = type.id == kEvents || type.id == kHeap ? 2 : type.share > 32 ? 4 : 32;
  const bool may_grow = type.record_size > sizeof(uint64_t) && section.record_size % 8 == 0;
  return (section.record_size == type.record_size ||
          (may_grow && section.record_size > type.record_size)) &&
         section.capacity != 0 && section.offset % alignof(uint64_t) == 0 &&
         section.offset >= begin && section.offset <= end &&
         SizeOf(section) <= std::min(end - section.offset, kMaxLogSize / divisor);
}

// An older log lacks some sections, but leaves no room for them.
bool FillsTheFile(const Header& header, uint64_t end) {
  constexpr uint64_t kRounding = 1024;
  auto sections = header.sections;
  std::ranges::sort(sections, {}, &Section::offset);
  for (const Section& section : sections) {
    if (IsAbsent(section)) continue;
    if (section.offset - end > kRounding) return false;
    end = section.offset + SizeOf(section);
  }
  return end == header.file_size;
}

bool Overlap(const Section& a, const Section& b) {
  return a.offset < b.offset + SizeOf(b) && b.offset < a.offset + SizeOf(a);
}

// Returns false if something that was in use is lost.
bool CutAt(uint64_t size, SectionId id, Section& section) {
  if (section.offset + SizeOf(section) <= size) return true;
  // The others are found by a position that depends on their size.
  const bool start_is_of_use = id == kEvents || id == kEvidence || id == kHeap || id == kProcess;
  section.offset = std::min(section.offset, size / alignof(uint64_t) * alignof(uint64_t));
  section.capacity = start_is_of_use ? (size - section.offset) / section.record_size : 0;
  return (id == kHeap || id == kProcess) && section.used <= section.capacity;
}

}  // namespace

std::span<const SectionType> SectionTypes() { return kTypes; }

std::string_view ContentOf(SectionId id) { return TypeOf(id).content; }

std::span<const char> WrittenPart(std::span<const char> log, const Header& header, SectionId id) {
  const Section& section = header.sections[id];
  const uint64_t records = TypeOf(id).fills_in_order ? section.used : section.capacity;
  return log.subspan(section.offset,
                     std::min<uint64_t>(records, section.capacity) * section.record_size);
}

std::vector<std::string> MendSections(Header& header, uint64_t size, uint64_t header_size) {
  const Header given = header;
  std::vector<std::string> unfound;
  std::vector<std::string> cut;
  bool absent = false;
  for (const SectionType& type : kTypes) {
    const SectionId id = type.id;
    Section& section = header.sections[id];
    if (IsAbsent(section)) {
      absent = true;
    } else if (!IsSound(type, section, header_size, header.file_size)) {
      section = {};
      unfound.emplace_back(ContentOf(id));
    } else if (!CutAt(size, id, section)) {
      cut.emplace_back(ContentOf(id));
    }
  }

  std::vector<std::string> damage;
  if (!cut.empty()) {
    damage.push_back(Cat("the log is cut short: ", size, " of ", header.file_size,
                         " bytes. Lost in whole or in part: ", Join(cut, ", ")));
  }
  const auto overlaps = [&](const Section& one) {
    return std::ranges::any_of(given.sections, [&](const Section& other) {
      return &one != &other && Overlap(one, other);
    });
  };
  if (!unfound.empty()) {
    damage.push_back(Cat("the log's table of sections is damaged. Lost: ", Join(unfound, ", ")));
  } else if ((absent && !FillsTheFile(given, header_size)) ||
             std::ranges::any_of(given.sections, overlaps)) {
    damage.emplace_back("the log's table of sections is damaged, so anything may be missing");
  }
  return damage;
}

}  // namespace gpuguard::log
