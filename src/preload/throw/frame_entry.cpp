#include "preload/throw/frame_entry.h"

#include <string_view>

#include "preload/throw/reader.h"

// libgcc defines this in every version, but installs no header for it.
struct dwarf_eh_bases {
  void* text;
  void* data;
  void* function;
};
extern "C" const void* _Unwind_Find_FDE(void* pc, dwarf_eh_bases* bases);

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

std::optional<FrameEntry> FindFrameEntry(const Module& module, uintptr_t pc) {
  dwarf_eh_bases bases{};
  const void* found = _Unwind_Find_FDE(reinterpret_cast<void*>(pc), &bases);
  if (found == nullptr) return std::nullopt;
  return ReadFrameEntry(module, reinterpret_cast<uintptr_t>(found));
}

}  // namespace gpuguard::unwind
