#include "preload/throw/aarch64_word.h"
#include "preload/throw/effects.h"

namespace gpuguard::unwind {
namespace {

// As a base it is the stack pointer, and as data it is zero.
constexpr Register kSpOrZero = 31;

class Reader {
 public:
  explicit Reader(Aarch64Word word)
      : word_(word),
        target_(word.Field(0, 5)),
        first_(word.Field(5, 5)),
        second_(word.Field(16, 5)),
        wide_(word.Field(31, 1) != 0) {}

  Effects Read() {
    if (word_.Is(0x1c000000, 0x10000000)) {
      WithImmediate();
    } else if (word_.Is(0x1c000000, 0x14000000)) {
      BranchOrSystem();
    } else if (word_.Is(0x0e000000, 0x0a000000)) {
      WithRegisters();
    } else if (word_.Is(0x3a000000, 0x28000000)) {
      TransferPair();
    } else if (word_.Is(0x3a000000, 0x38000000)) {
      Transfer();
    } else if (word_.Is(0x0e000000, 0x0e000000)) {
      Vector();
    } else {
      Unknown();
    }
    return effects_;
  }

 private:
  static Register Data(Register number) { return number == kSpOrZero ? kNoRegister : number; }
  void Reads(Register number) { effects_.may_read |= Bit(number); }
  void Writes(Register number) {
    effects_.changes |= Bit(number);
    effects_.overwrites |= Bit(number);
  }

  void Unknown() {
    effects_.may_read = UINT64_MAX;
    effects_.changes = Bit(Data(target_));
  }

  void WithImmediate() {
    const auto set = [this](Register to, Register base, int64_t offset) {
      effects_.Add({Step::kSet, to, base, kNoRegister, offset});
    };
    if (word_.Is(0x1f000000, 0x10000000)) {  // adr and adrp
      Writes(Data(target_));
      if (word_.IsAdrp()) set(Data(target_), kNoRegister, static_cast<int64_t>(word_.PageOfAdrp()));
    } else if (word_.Is(0x1f800000, 0x11000000)) {  // add, sub and cmp
      const bool sets_flags = word_.Field(29, 1) != 0;
      const Register to = sets_flags ? Data(target_) : target_;
      const int64_t amount = int64_t{word_.Field(10, 12)} << (12 * word_.Field(22, 1));
      Reads(first_);
      Writes(to);
      if (wide_ && sets_flags) effects_.Add({Step::kTest, first_});
      if (wide_) set(to, first_, word_.Field(30, 1) != 0 ? -amount : amount);
    } else if (word_.Is(0x7f800000, 0x72800000)) {  // movk
      effects_.changes |= Bit(Data(target_));
      Reads(target_);
    } else if (word_.Is(0x1f800000, 0x12800000)) {  // movz and movn
      const uint64_t value = uint64_t{word_.Field(5, 16)} << (16 * word_.Field(21, 2));
      Writes(Data(target_));
      if (word_.Field(30, 1) != 0) set(Data(target_), kNoRegister, static_cast<int64_t>(value));
    } else {
      Reads(first_);
      if (word_.Is(0x7f800000, 0x33000000)) Reads(target_);  // bfm
      if (word_.Is(0x7f800000, 0x13800000)) Reads(second_);  // extr
      Writes(Data(target_));
    }
  }

  void BranchOrSystem() {
    if (word_.Is(0x7c000000, 0x34000000)) {  // cbz and tbz
      Reads(target_);
      if (word_.Is(0xfe000000, 0xb4000000)) effects_.Add({Step::kTest, Data(target_)});
    } else if (word_.Is(0xfe000000, 0xd6000000)) {  // br, blr and ret
      Reads(first_);
      effects_.Add({Step::kGo, first_});
    } else if (word_.Is(0xffe00000, 0xd5200000)) {  // mrs
      Writes(Data(target_));
    } else if (word_.Is(0xfe000000, 0xd4000000) && !word_.Is(0xfffff01f, 0xd503201f)) {
      Unknown();
    }
  }

  void WithRegisters() {
    const bool compares_if = word_.Is(0x1fe00000, 0x1a400000);  // ccmp
    const bool unary = word_.Is(0x5fe00000, 0x5ac00000);
    Reads(first_);
    if (!unary && !(compares_if && word_.Field(11, 1) != 0)) Reads(second_);
    if (word_.Is(0x1f000000, 0x1b000000)) Reads(word_.Field(10, 5));  // madd
    if (!compares_if) Writes(Data(target_));
    if (word_.Is(0x7fe0ffe0, 0x2a0003e0)) {  // mov
      return effects_.Add({wide_ ? Step::kSet : Step::kSetLow, Data(target_), Data(second_)});
    }
    if (!wide_) return;
    if (compares_if || word_.Is(0x7f00001f, 0x6b00001f)) {
      effects_.Add({Step::kTest, Data(first_)});
      if (!compares_if) effects_.Add({Step::kTest, Data(second_)});
    } else if (word_.Is(0x7f000000, 0x0b000000) || word_.Is(0x7f200000, 0x2a000000) ||
               word_.Is(0x7fe00c00, 0x1a800000)) {  // add, orr and csel
      effects_.Add({Step::kSet, Data(target_), Data(first_), Data(second_)});
    }
  }

  // `whole` is true for the 64 bits of a general register.
  void Move(bool loads, bool whole, Register number, Register index, int64_t offset) {
    const bool general = word_.Field(26, 1) == 0;
    if (general && loads) Writes(Data(number));
    if (general && !loads) Reads(number);
    if (loads && !whole) return;
    Register value = whole ? Data(number) : kNoRegister;
    if (whole && !loads && value == kNoRegister) {
      if (effects_.count == 0 || effects_.steps[0].kind != Step::kSet) {
        effects_.Add({Step::kSet, kScratch});
      }
      value = kScratch;
    }
    effects_.Add({loads ? Step::kLoad : Step::kStore, value, first_, index, offset});
  }

  void WriteBack(int64_t offset) {
    effects_.Add({Step::kSet, first_, first_, kNoRegister, offset});
  }

  void TransferPair() {
    enum { kAfter = 1, kBefore = 3 };
    const bool general = word_.Field(26, 1) == 0;
    const bool loads = word_.Field(22, 1) != 0;
    const int64_t size = 4 << (general ? word_.Field(31, 1) : word_.Field(30, 2));
    const int64_t offset = word_.SignedField(15, 7) * size;
    const uint32_t mode = word_.Field(23, 2);
    const int64_t at = mode == kAfter ? 0 : offset;
    const Register other = word_.Field(10, 5);
    Reads(first_);
    // A load into the base comes last.
    const bool swapped = target_ == first_;
    Move(loads, general && wide_, swapped ? other : target_, kNoRegister, swapped ? at + size : at);
    Move(loads, general && wide_, swapped ? target_ : other, kNoRegister, swapped ? at : at + size);
    if (mode == kAfter || mode == kBefore) WriteBack(offset);
  }

  void Transfer() {
    enum { kAfter = 1, kByRegister, kBefore };
    const bool general = word_.Field(26, 1) == 0;
    const uint32_t operation = word_.Field(22, 2);
    const uint32_t size = word_.Field(30, 2);
    if (general && size == 3 && operation == 2) return Unknown();  // prfm
    const bool loads = general ? operation != 0 : operation % 2 == 1;
    const bool whole = general && size == 3;
    Reads(first_);
    if (word_.Field(24, 1) != 0) {
      const uint32_t scale = !general && operation >= 2 ? 4 : size;
      return Move(loads, whole, target_, kNoRegister, int64_t{word_.Field(10, 12)} << scale);
    }
    const uint32_t mode = word_.Field(10, 2);
    if (word_.Field(21, 1) != 0) {
      if (mode != kByRegister) return Unknown();
      Reads(second_);
      return Move(loads, whole, target_, Data(second_), 0);
    }
    const int64_t offset = word_.SignedField(12, 9);
    Move(loads, whole, target_, kNoRegister, mode == kAfter ? 0 : offset);
    if (mode == kAfter || mode == kBefore) WriteBack(offset);
  }

  // Only conversions and copies reach the general registers.
  void Vector() {
    if (word_.Is(0x5f20fc00, 0x1e200000) || word_.Is(0x5f200000, 0x1e000000) ||
        word_.Is(0x9fe08400, 0x0e000400)) {
      Reads(first_);
      effects_.changes |= Bit(Data(target_));
    }
  }

  const Aarch64Word word_;
  const Register target_;
  const Register first_;
  const Register second_;
  const bool wide_;
  Effects effects_;
};

}  // namespace

Effects Aarch64Effects(std::span<const uint8_t> code) {
  if (code.size() < Aarch64Word::kLength) return {.may_read = UINT64_MAX};
  return Reader(Aarch64Word(code)).Read();
}

}  // namespace gpuguard::unwind
