#include "preload/stacks/frame_rule.h"

#include <array>
#include <atomic>
#include <bit>
#include <optional>
#include <utility>

#include "base/loader.h"
#include "base/readable.h"
#include "preload/stacks/mix.h"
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

using Kind = FrameRule::Kind;
using FramePointer = FrameRule::FramePointer;
constexpr FrameRule kUnsupported = {.kind = Kind::kUnsupported};

// The only DWARF expressions that compilers emit for a function with calls: the frame pointer plus
// an offset, and the word that is stored there. GCC uses them where it realigns the stack.
struct Expression {
  int64_t offset;
  bool dereferenced;
};

std::optional<Expression> ReadExpression(unwind::Reader& reader) {
  constexpr uint8_t kOpBreg0 = 0x70, kOpDeref = 0x06;
  const uint64_t size = reader.Uleb();
  const uintptr_t end = reader.address() + size;
  unwind::Reader body = reader;
  while (reader.address() < end && reader.ok()) reader.Byte();
  if (body.Byte() != kOpBreg0 + kFramePointer) return std::nullopt;
  const int64_t offset = body.Sleb();
  if (body.address() == end) return Expression{offset, false};
  if (body.Byte() == kOpDeref && body.address() == end) return Expression{offset, true};
  return std::nullopt;
}

// Runs a function's call frame instructions, for the three registers that matter.
class Machine {
 public:
  Machine(const unwind::Module& module, const unwind::FrameEntry& entry, uintptr_t pc)
      : module_(module), entry_(entry), pc_(pc), location_(entry.begin) {}

  FrameRule Run() {
    if (!Run(entry_.common_program)) return kUnsupported;
    initial_ = now_;
    if (!Run(entry_.program)) return kUnsupported;
    const auto& [cfa_register, cfa_offset, cfa_is_stored, frame_pointer, return_address] = now_;
    if (return_address.how == How::kUndefined) return {.kind = Kind::kOutermost};
    if (return_address.how != How::kFromCfa ||
        (cfa_register != kStackPointer && cfa_register != kFramePointer) ||
        !std::in_range<int32_t>(cfa_offset)) {
      return kUnsupported;
    }
    const Kind kind = cfa_is_stored                   ? Kind::kRealigned
                      : cfa_register == kStackPointer ? Kind::kByStackPointer
                                                      : Kind::kByFramePointer;
    return {kind, Classify(frame_pointer.how), static_cast<int32_t>(cfa_offset),
            static_cast<int32_t>(return_address.offset),
            static_cast<int32_t>(frame_pointer.offset)};
  }

 private:
  enum class How { kUntouched, kFromCfa, kFromFramePointer, kUndefined, kOther };
  // Where a register is saved.
  struct Place {
    How how = How::kUntouched;
    int64_t offset = 0;
  };
  struct State {
    uint64_t cfa_register = kNoRegister;
    int64_t cfa_offset = 0;
    bool cfa_is_stored = false;
    Place frame_pointer;
    Place return_address;
  };

  static FramePointer Classify(How how) {
    if (how == How::kUntouched) return FramePointer::kUntouched;
    if (how == How::kFromCfa) return FramePointer::kFromCfa;
    return how == How::kFromFramePointer ? FramePointer::kFromFramePointer : FramePointer::kUnknown;
  }

  bool Run(unwind::FrameEntry::Program program) {
    unwind::Reader reader(module_, program.begin);
    while (reader.address() < program.end && location_ <= pc_) {
      if (!Step(reader) || !reader.ok()) return false;
    }
    return true;
  }

  void Set(uint64_t number, How how, int64_t offset = 0) {
    if (number == kFramePointer) now_.frame_pointer = {how, offset};
    if (number == kReturnAddress) now_.return_address = {how, offset};
  }

  void Restore(uint64_t number) {
    if (number == kFramePointer) now_.frame_pointer = initial_.frame_pointer;
    if (number == kReturnAddress) now_.return_address = initial_.return_address;
  }

  void Advance(uint64_t steps) { location_ += steps * entry_.code_alignment; }

  bool Step(unwind::Reader& reader) {
    const auto whole = [&] { return static_cast<int64_t>(reader.Uleb()); };
    const uint8_t code = reader.Byte();
    uint64_t number = code & 0x3f;
    // The cases have DWARF's names, less DW_CFA_.
    switch (code < 0x40 ? code : code & 0xc0) {
      case 0x00:  // nop
      case 0x2d:  // AARCH64_negate_ra_state: every return address is stripped of its code.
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
        Set(number, How::kFromCfa, whole() * entry_.data_alignment);
        break;
      case 0x11:  // offset_extended_sf
        number = reader.Uleb();
        Set(number, How::kFromCfa, reader.Sleb() * entry_.data_alignment);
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
        number = reader.Uleb();
        if (const auto place = ReadExpression(reader); place && !place->dereferenced) {
          Set(number, How::kFromFramePointer, place->offset);
        } else {
          Set(number, How::kOther);
        }
        break;
      case 0x16:  // val_expression
        Set(reader.Uleb(), How::kOther);
        ReadExpression(reader);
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
        now_.cfa_register = reader.Uleb();
        now_.cfa_is_stored = false;
        [[fallthrough]];
      case 0x0e:  // def_cfa_offset
        now_.cfa_offset = whole();
        break;
      case 0x0d:  // def_cfa_register
        now_.cfa_register = reader.Uleb();
        now_.cfa_is_stored = false;
        break;
      case 0x0f:  // def_cfa_expression
        now_.cfa_register = kNoRegister;
        if (const auto cfa = ReadExpression(reader)) {
          now_.cfa_register = kFramePointer;
          now_.cfa_offset = cfa->offset;
          now_.cfa_is_stored = cfa->dereferenced;
        }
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
  std::array<State, 4> saved_;
  size_t depth_ = 0;
};

// On aarch64, a signal handler returns to `mov x8, #__NR_rt_sigreturn; svc 0`, which has no tables.
bool ReturnsFromSignal([[maybe_unused]] uintptr_t address) {
#if defined(__aarch64__)
  const auto* code = reinterpret_cast<const uint32_t*>(address);
  return address % 4 == 0 && IsPageReadable(address) && code[0] == 0xd2801168 &&
         IsPageReadable(address + 4) && code[1] == 0xd4000001;
#else
  return false;
#endif
}

FrameRule ReadRule(const unwind::Module& module, uintptr_t return_address) {
  const uintptr_t pc = return_address - 1;
  const std::optional<unwind::FrameEntry> entry = unwind::FindFrameEntry(module, pc);
  if (!entry) return {};
  return entry->is_signal ? kUnsupported : Machine(module, *entry, pc).Run();
}

// The checksum covers the key and the rule, so a slot that is half written is merely a miss.
struct CacheSlot {
  std::atomic<uint64_t> checksum;
  std::array<std::atomic<uint64_t>, 2> rule;
};
using RuleWords = std::array<uint64_t, 2>;
constexpr int kCacheBits = 12;
constinit std::array<CacheSlot, size_t{1} << kCacheBits> cache{};

}  // namespace

FrameRule RuleAt(uintptr_t return_address) noexcept {
  constexpr auto kRelaxed = std::memory_order_relaxed;
  CacheSlot& slot = cache[Mix(return_address, 0) >> (64 - kCacheBits)];
  const uint64_t key = Mix(return_address, UnloadCount());
  const auto checksum = [key](RuleWords words) { return Mix(Mix(key, words[0]), words[1]); };
  RuleWords words = {slot.rule[0].load(kRelaxed), slot.rule[1].load(kRelaxed)};
  if (slot.checksum.load(kRelaxed) == checksum(words)) return std::bit_cast<FrameRule>(words);

  if (ReturnsFromSignal(return_address)) return kUnsupported;
  const std::optional<unwind::Module> module = unwind::Module::Containing(return_address - 1);
  // Not cached, since a library may yet be loaded there.
  if (!module) return {};
  const FrameRule rule = ReadRule(*module, return_address);
  words = std::bit_cast<RuleWords>(rule);
  slot.rule[0].store(words[0], kRelaxed);
  slot.rule[1].store(words[1], kRelaxed);
  slot.checksum.store(checksum(words), kRelaxed);
  return rule;
}

}  // namespace gpuguard::stacks
