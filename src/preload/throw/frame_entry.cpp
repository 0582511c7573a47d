#include "preload/throw/frame_entry.h"

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

#include "preload/throw/reader.h"

namespace gpuguard::unwind {
namespace {

// The part that a module's frame entries share.
struct CommonEntry {
  bool augmented = false;
  uint8_t address_encoding = 0;
  uint8_t lsda_encoding = Reader::kOmitted;
  FrameEntry shared;
};

std::optional<CommonEntry> ReadCommonEntry(Reader reader) {
  CommonEntry common;
  FrameEntry& shared = common.shared;
  const auto length = reader.Fixed<uint32_t>();
  shared.common_program.end = reader.address() + length;
  reader.Fixed<uint32_t>();  // Its id.
  const uint8_t version = reader.Byte();
  if (version != 1 && version != 3) return std::nullopt;
  const std::string_view augmentation = reader.Text();
  shared.code_alignment = reader.Uleb();
  shared.data_alignment = reader.Sleb();
  reader.Uleb();  // Return address register.

  for (const char letter : augmentation) {
    switch (letter) {
      case 'z':
        common.augmented = true;
        reader.Uleb();
        break;
      case 'P':
        shared.personality = reader.Pointer(reader.Byte());
        break;
      case 'L':
        common.lsda_encoding = reader.Byte();
        break;
      case 'R':
        common.address_encoding = reader.Byte();
        break;
      case 'S':
        shared.is_signal = true;
        break;
      case 'B':  // Arm's pointer authentication and memory tagging: no data.
      case 'G':
        break;
      default:
        return std::nullopt;
    }
  }
  if (!reader.ok()) return std::nullopt;
  shared.common_program.begin = reader.address();
  return common;
}

}  // namespace

std::optional<FrameEntry> ReadFrameEntry(const Module& module, uintptr_t address) {
  Reader reader(module, address);
  const auto length = reader.Fixed<uint32_t>();
  const uintptr_t link = reader.address();
  const std::optional<CommonEntry> common =
      ReadCommonEntry(Reader(module, link - reader.Fixed<int32_t>()));
  if (!common) return std::nullopt;

  FrameEntry entry = common->shared;
  entry.begin = reader.Pointer(common->address_encoding);
  entry.end = entry.begin + reader.Number(common->address_encoding);
  if (common->augmented) reader.Uleb();
  if (common->lsda_encoding != Reader::kOmitted) entry.lsda = reader.Pointer(common->lsda_encoding);
  if (!reader.ok()) return std::nullopt;
  entry.program = {reader.address(), link + length};
  return entry;
}

// A binary search of .eh_frame_hdr.
std::optional<FrameEntry> FindFrameEntry(const Module& module, uintptr_t pc) {
  struct Header {
    std::array<uint8_t, 4> encodings;
    int32_t frames;
    uint32_t count;
  };
  // Both are offsets from the header.
  struct Row {
    int32_t begin;
    int32_t entry;
  };
  constexpr std::array<uint8_t, 4> kEncodingsOfEveryLinker = {1, 0x1b, 0x03, 0x3b};
  const uintptr_t base = module.FrameIndex();
  const size_t size = module.DataAt(base).size();
  const auto* header = reinterpret_cast<const Header*>(base);
  if (size < sizeof(Header) || header->encodings != kEncodingsOfEveryLinker ||
      header->count > (size - sizeof(Header)) / sizeof(Row)) {
    return std::nullopt;
  }
  const std::span rows(reinterpret_cast<const Row*>(header + 1), header->count);
  const auto after =
      std::ranges::upper_bound(rows, pc, {}, [base](const Row& row) { return base + row.begin; });
  if (after == rows.begin()) return std::nullopt;
  const std::optional<FrameEntry> entry = ReadFrameEntry(module, base + std::prev(after)->entry);
  return entry && pc < entry->end ? entry : std::nullopt;
}

}  // namespace gpuguard::unwind
