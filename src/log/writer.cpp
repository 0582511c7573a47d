#include "log/writer.h"

#include <algorithm>

#include "log/sections.h"

namespace gpuguard::log {
namespace {

uint64_t SizeOf(const SectionType& type, uint64_t log_size, uint64_t offset) {
  constexpr uint64_t kProcessSize = 4096;
  constexpr uint64_t kFewestOoms = 16;
  if (type.id == kProcess) return kProcessSize;
  if (type.id == kLive) return LiveSectionSize(log_size);
  if (type.id == kHeap) return (log_size - offset) / sizeof(Ref) * sizeof(Ref);
  const bool by_failure = type.id == kOoms || type.id == kTensorShortages;
  return std::max(log_size * type.share / 8192 * 8,
                  by_failure ? kFewestOoms * type.record_size : 0);
}

Header& LayOut(std::span<char> memory) {
  Header& header = *new (memory.data()) Header;
  uint64_t offset = kHeaderSize;
  for (const SectionType& type : SectionTypes()) {
    const auto capacity =
        static_cast<uint32_t>(SizeOf(type, memory.size(), offset) / type.record_size);
    header.sections[type.id] = {offset, type.record_size, capacity};
    offset += uint64_t{capacity} * type.record_size;
  }
  header.file_size = memory.size();
  header.version = kVersion;
  Fence();
  header.magic = kMagic;
  return header;
}

}  // namespace

Writer::Writer(std::span<char> memory)
    : memory_(memory),
      header_(LayOut(memory)),
      details_(Table<char>(kDetails), header_.sections[kDetails]),
      live_(LayOutLiveSection(Table<char>(kLive), memory.size())),
      ring_(memory),
      heap_(memory) {}

}  // namespace gpuguard::log
