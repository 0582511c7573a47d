#include "log/sections.h"

#include <algorithm>

#include "base/text.h"
#include "log/hint.h"
#include "log/misuse.h"
#include "log/violation.h"
#include "log/writer.h"

namespace gpuguard::log {
namespace {

struct Shape {
  std::string_view content;
  uint32_t record_size;
  // It takes no more than this part of the largest log, which bounds what reading it can cost.
  uint64_t divisor;
};

// In the order of SectionId.
constexpr Shape kShapes[] = {
    {"calls", sizeof(Event), 2},
    {"older unfinished calls", sizeof(Event), 32},
    {"the suspects of a fault", sizeof(Unfinished), 32},
    {"the streams' progress", sizeof(Stream), 32},
    {"live allocations", sizeof(Allocation), 4},
    {"allocation failures", sizeof(Oom), 32},
    {"names and call sites", 1, 2},
    {"arguments and graphs", 1, 4},
    {"freed blocks", sizeof(Freed), 32},
    {"hints about arguments", sizeof(Hint), 32},
    {"markers", 1, 32},
    {"misleading errors", sizeof(Misuse), 32},
    {"waiting threads", 1, 32},
    {"the accounts of memory", sizeof(uint64_t), 32},
    {"findings of GPUGUARD_CHECK", sizeof(Violation), 32},
    {"labels and changes of settings", 1, 32},
};

static_assert(std::size(kShapes) == std::tuple_size_v<decltype(Header::sections)>);

uint64_t SizeOf(const Section& section) { return uint64_t{section.capacity} * section.record_size; }
bool IsAbsent(const Section& section) { return section.offset == 0 && SizeOf(section) == 0; }

bool IsSound(SectionId id, const Section& section, uint64_t file_size) {
  const Shape& shape = kShapes[id];
  // Until its first use, a table is laid out as bytes.
  const bool typed = section.record_size == shape.record_size;
  return (typed || (section.record_size == 1 && section.used == 0)) && section.capacity != 0 &&
         (id == kHeap || section.offset % alignof(uint64_t) == 0) &&
         section.offset >= kHeaderSize && section.offset <= file_size &&
         SizeOf(section) <= std::min(file_size - section.offset, kMaxLogSize / shape.divisor);
}

// An older log lacks some sections, but leaves no room for them.
bool FillsTheFile(const Header& header) {
  constexpr uint64_t kRounding = 1024;
  auto sections = header.sections;
  std::ranges::sort(sections, {}, &Section::offset);
  uint64_t end = kHeaderSize;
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
  const bool start_is_of_use = id == kEvents || id == kEvidence || id == kHeap;
  section.offset = std::min(section.offset, size / alignof(uint64_t) * alignof(uint64_t));
  section.capacity = start_is_of_use ? (size - section.offset) / section.record_size : 0;
  return id == kHeap && section.used <= section.capacity;
}

}  // namespace

std::string_view ContentOf(SectionId id) { return kShapes[id].content; }

std::vector<std::string> MendSections(Header& header, uint64_t size) {
  const Header given = header;
  std::vector<std::string> unfound;
  std::vector<std::string> cut;
  bool absent = false;
  for (size_t index = 0; index < std::size(kShapes); ++index) {
    const auto id = static_cast<SectionId>(index);
    Section& section = header.sections[id];
    if (IsAbsent(section)) {
      absent = true;
    } else if (!IsSound(id, section, header.file_size)) {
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
  } else if ((absent && !FillsTheFile(given)) || std::ranges::any_of(given.sections, overlaps)) {
    damage.emplace_back("the log's table of sections is damaged, so anything may be missing");
  }
  return damage;
}

}  // namespace gpuguard::log
