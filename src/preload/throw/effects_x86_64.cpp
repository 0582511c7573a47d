#include "preload/throw/effects.h"
#include "preload/throw/x86_fields.h"

namespace gpuguard::unwind {
namespace {

constexpr Register kRax = 0;
constexpr Register kRcx = 1;
constexpr Register kRdx = 2;
constexpr Register kRsp = 4;
constexpr Register kRbp = 5;
constexpr Register kRsi = 6;
constexpr Register kRdi = 7;

Register Of(int field) { return field == X86Fields::kAbsent ? kNoRegister : field; }
Register HalfOf(int vector, int half) { return 16 + 2 * vector + half; }

class Reader {
 public:
  Reader(const X86Fields& fields, uintptr_t address)
      : fields_(fields),
        opcode_(fields.opcode),
        reg_(Of(fields.reg)),
        rm_(Of(fields.rm)),
        wide_(fields.wide_operand),
        next_(address + fields.length) {}

  Effects Read() {
    effects_.may_read = Bit(Of(fields_.base)) | Bit(Of(fields_.index));
    if (fields_.map == 0) {
      OneByte();
    } else if (fields_.map == 1) {
      TwoBytes();
    } else {
      Unknown();
    }
    return effects_;
  }

 private:
  bool In(int low, int high) const { return low <= opcode_ && opcode_ <= high; }
  bool InMemory() const { return rm_ == kNoRegister; }
  void Reads(Register number) { effects_.may_read |= Bit(number); }
  void Updates(Register number) {
    Reads(number);
    effects_.changes |= Bit(number);
  }
  // A write of 32 bits clears the upper half; a narrower one leaves the rest.
  void Writes(Register number, bool whole = true) {
    effects_.changes |= Bit(number);
    if (whole && (wide_ || !fields_.short_operand)) effects_.overwrites |= Bit(number);
  }

  void Unknown() {
    effects_.may_read = UINT64_MAX;
    effects_.changes = Bit(reg_) | Bit(rm_);
  }

  void AtOperand(Step::Kind kind, Register value, int64_t further = 0) {
    const auto origin = static_cast<int64_t>(fields_.rip_relative ? next_ : 0);
    // The segment's base is an index that is not known.
    const Register index = fields_.segment ? kScratch : Of(fields_.index);
    effects_.Add({kind, value, Of(fields_.base), index, origin + fields_.displacement + further,
                  static_cast<uint8_t>(fields_.segment ? 0 : fields_.scale)});
  }

  // A register that holds the 64 bits of the r/m operand.
  Register Operand() {
    if (!InMemory()) return rm_;
    AtOperand(Step::kLoad, kScratch);
    return kScratch;
  }

  // With kNoRegister, the r/m operand gets a value that is not followed.
  void SetOperand(Register value) {
    if (InMemory()) return AtOperand(Step::kStore, value);
    effects_.changes |= Bit(rm_);
    if (value != kNoRegister) effects_.Add({Step::kSet, rm_, value});
  }

  void SetConstant(Register number, int64_t value) {
    effects_.Add(
        {Step::kSet, number, kNoRegister, kNoRegister, wide_ ? value : value & UINT32_MAX});
  }

  void Push(Register value) {
    effects_.Add({Step::kStore, value, kRsp, kNoRegister, -8});
    effects_.Add({Step::kSet, kRsp, kRsp, kNoRegister, -8});
  }

  void Pop(Register value, Register from) {
    effects_.overwrites |= Bit(value);
    effects_.Add({Step::kSet, kRsp, from, kNoRegister, 8});
    effects_.Add({Step::kLoad, value, kRsp, kNoRegister, -8});
  }

  void Compare() {
    Reads(reg_);
    Reads(rm_);
    if (!wide_) return;
    effects_.Add({Step::kTest, Operand()});
    effects_.Add({Step::kTest, reg_});
  }

  // add, or, adc, sbb, and, sub, xor and cmp, each in six forms.
  void Arithmetic() {
    enum { kAdd, kOr, kSub = 5, kXor, kCmp };
    const int operation = opcode_ >> 3;
    const int form = opcode_ & 7;
    if (form >= 4) return operation == kCmp ? Reads(kRax) : Updates(kRax);
    if (operation == kCmp) return Compare();
    if ((operation == kSub || operation == kXor) && reg_ == rm_ && form % 2 == 1) {
      Writes(reg_);
      return SetConstant(reg_, 0);
    }
    Reads(reg_);
    Reads(rm_);
    const Register to = form >= 2 ? reg_ : rm_;
    effects_.changes |= Bit(to);
    if (wide_ && operation <= kOr && to != kNoRegister) {
      effects_.Add({Step::kSet, to, reg_, Operand(), 0, operation == kAdd});
    }
  }

  void ArithmeticWithImmediate() {
    enum { kAdd, kSub = 5, kCmp = 7 };
    const int operation = fields_.extension;
    Reads(rm_);
    if (operation == kCmp) {
      if (wide_) effects_.Add({Step::kTest, Operand()});
      return;
    }
    effects_.changes |= Bit(rm_);
    if (!wide_ || (operation != kAdd && operation != kSub)) return;
    const Register value = Operand();
    const int64_t offset = operation == kAdd ? fields_.immediate : -fields_.immediate;
    effects_.Add({Step::kSet, value, value, kNoRegister, offset});
    if (InMemory()) SetOperand(value);
  }

  void Move() {
    const bool whole = opcode_ % 2 == 1;
    if (whole && !wide_ && !fields_.short_operand && !InMemory()) {
      const bool to_rm = opcode_ == 0x89;
      effects_.Add({Step::kSetLow, to_rm ? rm_ : reg_, to_rm ? reg_ : rm_});
    }
    if (opcode_ <= 0x89) {
      Reads(reg_);
      Writes(rm_, whole);
      return SetOperand(wide_ ? reg_ : kNoRegister);
    }
    Reads(rm_);
    Writes(reg_, whole);
    if (wide_) effects_.Add({Step::kSet, reg_, Operand()});
  }

  void MoveImmediate() {
    Writes(rm_, opcode_ == 0xc7);
    if (wide_) SetConstant(kScratch, fields_.immediate);
    SetOperand(wide_ ? kScratch : kNoRegister);
  }

  void OneByte() {
    const Register named = fields_.opcode_register;
    if (opcode_ < 0x40) return Arithmetic();
    if (In(0x50, 0x57)) {
      Reads(named);
      return Push(named);
    }
    if (In(0x58, 0x5f)) return Pop(named, kRsp);
    if (In(0x70, 0x7f) || (opcode_ == 0x90 && named == kRax)) return;
    if (In(0x80, 0x83)) return ArithmeticWithImmediate();
    if (In(0x88, 0x8b)) return Move();
    if (In(0xb0, 0xb7)) return Writes(named, false);
    if (In(0xb8, 0xbf)) {
      Writes(named);
      return SetConstant(named, fields_.immediate);
    }
    if (In(0xc0, 0xc1) || In(0xd0, 0xd3)) return Updates(rm_);  // Shifts.
    if (In(0xc6, 0xc7)) return MoveImmediate();
    OtherOneByte();
  }

  void OtherOneByte() {
    switch (opcode_) {
      case 0x63:  // movsxd
      case 0x69:  // imul
      case 0x6b:
        Reads(rm_);
        return Writes(reg_);
      case 0x68:
      case 0x6a:
        effects_.Add({Step::kSet, kScratch, kNoRegister, kNoRegister, fields_.immediate});
        return Push(kScratch);
      case 0x84:  // test
      case 0x85:
        return Compare();
      case 0x8d:  // lea
        Writes(reg_);
        if (wide_) AtOperand(Step::kSet, reg_);
        return;
      case 0xc9:  // leave
        return Pop(kRbp, kRbp);
      case 0xc2:  // ret, call and jmp
      case 0xc3:
      case 0xe8:
      case 0xe9:
      case 0xeb:
        return;
      case 0xf6:  // test, not, neg, mul and div
      case 0xf7:
        Updates(rm_);
        if (fields_.extension >= 4) effects_.changes |= Bit(kRax) | Bit(kRdx);
        if (fields_.extension >= 4) Reads(kRax);
        return;
      case 0xfe:  // inc, dec, call, jmp and push
      case 0xff:
        Reads(rm_);
        if (fields_.extension <= 1) Updates(rm_);
        if (fields_.extension == 2 || fields_.extension == 4) effects_.Add({Step::kGo, Operand()});
        if (fields_.extension == 6) Push(Operand());
        return;
      default:
        Unknown();
        effects_.changes |= Bit(kRax) | Bit(kRcx) | Bit(kRdx) | Bit(kRsi) | Bit(kRdi);
    }
  }

  void TwoBytes() {
    if (In(0x18, 0x1f)) {  // Hints, whose addresses are not computed.
      effects_.may_read = 0;
    } else if (In(0x10, 0x17) || In(0x28, 0x2f) || In(0x50, 0x7f) || In(0xd0, 0xff) ||
               opcode_ == 0xc2 || opcode_ == 0xc6) {
      Vector();
    } else if (fields_.vex) {
      Unknown();
    } else {
      GeneralTwoBytes();
    }
  }

  void GeneralTwoBytes() {
    if (In(0x40, 0x4f)) {  // cmov
      Reads(rm_);
      Updates(reg_);
      if (wide_) effects_.Add({Step::kSet, reg_, reg_, Operand()});
    } else if (In(0x90, 0x9f)) {  // set
      Writes(rm_, false);
    } else if (In(0xb6, 0xb7) || In(0xbe, 0xbf)) {  // movzx and movsx
      Reads(rm_);
      Writes(reg_);
    } else if (opcode_ == 0xaf) {  // imul
      Reads(rm_);
      Updates(reg_);
    } else if (!In(0x80, 0x8f)) {
      Unknown();
    }
  }

  void Vector() {
    if (!fields_.has_modrm) return;
    const bool from_general = opcode_ == 0x2a || opcode_ == 0x6e;
    const bool to_general = In(0x2c, 0x2d) || opcode_ == 0x50 || opcode_ == 0xd7;
    // AVX-512 has more conversions there.
    if (from_general || In(0x78, 0x7b)) Reads(rm_);
    if (to_general) return Writes(reg_, false);
    if (fields_.vex || !MovePointers()) {
      effects_.changes |= Bit(HalfOf(reg_, 0)) | Bit(HalfOf(reg_, 1));
      if (opcode_ == 0x7e && fields_.repeat == 0) SetOperand(kNoRegister);
    }
  }

  void MoveHalf(bool stores, int own_half, int other_half) {
    const Register own = HalfOf(reg_, own_half);
    if (InMemory()) return AtOperand(stores ? Step::kStore : Step::kLoad, own, 8L * other_half);
    const Register other = HalfOf(rm_, other_half);
    effects_.Add(stores ? Step{Step::kSet, other, own} : Step{Step::kSet, own, other});
  }

  // The SSE instructions that compilers copy structs with.
  bool MovePointers() {
    const bool plain = fields_.repeat == 0;
    if ((In(0x10, 0x11) && plain) || In(0x28, 0x29) || opcode_ == 0x6f || opcode_ == 0x7f) {
      const bool stores = opcode_ == 0x11 || opcode_ == 0x29 || opcode_ == 0x7f;
      MoveHalf(stores, 0, 0);
      MoveHalf(stores, 1, 1);
    } else if (opcode_ == 0xd6 || (opcode_ == 0x7e && !plain)) {  // movq
      MoveHalf(opcode_ == 0xd6, 0, 0);
    } else if (opcode_ == 0x6c || (opcode_ == 0x16 && plain)) {  // punpcklqdq, movhps and movlhps
      MoveHalf(false, 1, 0);
    } else if (opcode_ == 0x6e && wide_) {
      effects_.Add({Step::kSet, HalfOf(reg_, 0), Operand()});
    } else if (opcode_ == 0x7e && wide_) {
      SetOperand(HalfOf(reg_, 0));
    } else {
      return false;
    }
    return true;
  }

  const X86Fields& fields_;
  const uint8_t opcode_;
  const Register reg_;
  const Register rm_;
  const bool wide_;
  const uintptr_t next_;
  Effects effects_;
};

}  // namespace

Effects X86Effects(std::span<const uint8_t> code) {
  const std::optional<X86Fields> fields = ParseX86(code);
  if (!fields) return {.may_read = UINT64_MAX};
  return Reader(*fields, reinterpret_cast<uintptr_t>(code.data())).Read();
}

}  // namespace gpuguard::unwind
