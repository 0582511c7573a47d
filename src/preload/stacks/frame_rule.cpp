#include "preload/stacks/frame_rule.h"

#include <algorithm>
#include <array>

#include "base/loader.h"
#include "preload/throw/frame_entry.h"
#include "preload/throw/reader.h"

namespace gpuguard::stacks {
namespace {

// DWARF's numbers for the registers.
#if defined(__x86_64__)
constexpr uint64_t kFramePointer = 6, kStackPointer = 7, kReturnAddress = 16;
#elif defined(__aarch64__)
constexpr uint64_t kFramePointer = 29, kStackPointer = 31, kReturnAddress = 30;
#endif
constexpr uint64_t kNoRegister = UINT64_MAX;

// Searches .eh_frame_hdr. Before GCC 12 and glibc 2.35, libgcc's search takes the loader's lock.
std::optional<unwind::FrameEntry> EntryAt(const LoadedObject& object, const unwind::Module& module,
                                          uintptr_t pc) {
  struct Index {
    std::array<uint8_t, 4> form;
    int32_t frames;
    uint32_t count;
  };
  struct Row {
    int32_t begin;
    int32_t entry;
  };
  constexpr std::array<uint8_t, 4> kFormOfEveryLinker = {1, 0x1b, 0x03, 0x3b};
  const auto segment = std::ranges::find(object.segments, PT_GNU_EH_FRAME, &Elf64_Phdr::p_type);
  if (segment == object.segments.end() || segment->p_memsz < sizeof(Index)) return std::nullopt;
  const uintptr_t base = object.bias + segment->p_vaddr;
  const auto* index = reinterpret_cast<const Index*>(base);
  if (index->form != kFormOfEveryLinker) return std::nullopt;
  const std::span rows(reinterpret_cast<const Row*>(index + 1), index->count);
  const auto after =
      std::ranges::upper_bound(rows, pc, {}, [base](const Row& row) { return base + row.begin; });
  if (after == rows.begin()) return std::nullopt;
  const auto entry = unwind::ReadFrameEntry(module, base + std::prev(after)->entry);
  return entry && pc < entry->end && !entry->is_signal ? entry : std::nullopt;
}

// Runs a function's call frame instructions, for the three registers that matter.
class Machine {
 public:
  Machine(const unwind::Module& module, const unwind::FrameEntry& entry, uintptr_t pc)
      : module_(module), entry_(entry), pc_(pc), location_(entry.begin) {}

  FrameRule Run() {
    if (!Run(entry_.common_program)) return {};
    initial_ = now_;
    if (!Run(entry_.program)) return {};
    using enum FrameRule::Kind;
    using Pointer = FrameRule::FramePointer;
    if (now_.return_address.how == How::kUndefined) return {.kind = kOutermost};
    if (now_.return_address.how != How::kSaved ||
        (now_.base_register != kStackPointer && now_.base_register != kFramePointer)) {
      return {};
    }
    const How how = now_.frame_pointer.how;
    return {now_.base_register == kStackPointer ? kByStackPointer : kByFramePointer,
            how == How::kUntouched ? Pointer::kUntouched
            : how == How::kSaved   ? Pointer::kSaved
                                   : Pointer::kUnknown,
            now_.base, now_.return_address.at, now_.frame_pointer.at};
  }

 private:
  enum class How { kUntouched, kSaved, kUndefined, kOther };
  struct Place {
    How how = How::kUntouched;
    int64_t at = 0;
  };
  struct State {
    uint64_t base_register = kNoRegister;
    int64_t base = 0;
    Place frame_pointer;
    Place return_address;
  };

  bool Run(unwind::FrameEntry::Program program) {
    unwind::Reader reader(module_, program.begin);
    while (reader.address() < program.end && location_ <= pc_) {
      if (!Step(reader) || !reader.ok()) return false;
    }
    return true;
  }

  void Set(uint64_t number, How how, int64_t at = 0) {
    if (number == kFramePointer) now_.frame_pointer = {how, at * entry_.data_alignment};
    if (number == kReturnAddress) now_.return_address = {how, at * entry_.data_alignment};
  }

  void Restore(uint64_t number) {
    if (number == kFramePointer) now_.frame_pointer = initial_.frame_pointer;
    if (number == kReturnAddress) now_.return_address = initial_.return_address;
  }

  void Advance(uint64_t steps) { location_ += steps * entry_.code_alignment; }

  static void SkipExpression(unwind::Reader& reader) {
    for (uint64_t size = reader.Uleb(); size != 0 && reader.ok(); --size) reader.Byte();
  }

  bool Step(unwind::Reader& reader) {
    const auto whole = [&] { return static_cast<int64_t>(reader.Uleb()); };
    const uint8_t code = reader.Byte();
    uint64_t number = code & 0x3f;
    // The cases have DWARF's names, less DW_CFA_.
    switch (code < 0x40 ? code : code & 0xc0) {
      case 0x00:  // nop
        break;
      case 0x40:  // advance_loc, and its longer forms
        Advance(number);
        break;
      case 0x02:
        Advance(reader.Byte());
        break;
      case 0x03:
        Advance(reader.Fixed<uint16_t>());
        break;
      case 0x04:
        Advance(reader.Fixed<uint32_t>());
        break;
      case 0x05:  // offset_extended
        number = reader.Uleb();
        [[fallthrough]];
      case 0x80:  // offset
        Set(number, How::kSaved, whole());
        break;
      case 0x11:  // offset_extended_sf
        number = reader.Uleb();
        Set(number, How::kSaved, reader.Sleb());
        break;
      case 0x06:  // restore_extended
        number = reader.Uleb();
        [[fallthrough]];
      case 0xc0:  // restore
        Restore(number);
        break;
      case 0x07:  // undefined
        Set(reader.Uleb(), How::kUndefined);
        break;
      case 0x08:  // same_value
        Set(reader.Uleb(), How::kUntouched);
        break;
      case 0x09:  // register
        Set(reader.Uleb(), How::kOther);
        reader.Uleb();
        break;
      case 0x10:  // expression
      case 0x16:  // val_expression
        Set(reader.Uleb(), How::kOther);
        SkipExpression(reader);
        break;
      case 0x0a:  // remember_state
        if (depth_ == saved_.size()) return false;
        saved_[depth_++] = now_;
        break;
      case 0x0b:  // restore_state
        if (depth_ == 0) return false;
        now_ = saved_[--depth_];
        break;
      case 0x0c:  // def_cfa
        now_.base_register = reader.Uleb();
        [[fallthrough]];
      case 0x0e:  // def_cfa_offset
        now_.base = whole();
        break;
      case 0x0d:  // def_cfa_register
        now_.base_register = reader.Uleb();
        break;
      case 0x0f:  // def_cfa_expression
        now_.base_register = kNoRegister;
        SkipExpression(reader);
        break;
      case 0x2e:  // GNU_args_size
        reader.Uleb();
        break;
      default:
        return false;
    }
    return true;
  }

  const unwind::Module& module_;
  const unwind::FrameEntry& entry_;
  uintptr_t pc_;
  uintptr_t location_;
  State now_;
  State initial_;
  std::array<State, 2> saved_;
  size_t depth_ = 0;
};

}  // namespace

FrameRule RuleAt(uintptr_t return_address) {
  const uintptr_t pc = return_address - 1;
  const std::optional<LoadedObject> object = ObjectAt(pc);
  if (!object) return {};
  const unwind::Module module(InfoOf(*object));
  const std::optional<unwind::FrameEntry> entry = EntryAt(*object, module, pc);
  return entry ? Machine(module, *entry, pc).Run() : FrameRule();
}

}  // namespace gpuguard::stacks
