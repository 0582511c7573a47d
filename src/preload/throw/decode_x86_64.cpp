#include <algorithm>
#include <string_view>

#include "preload/throw/decode.h"
#include "preload/throw/x86_fields.h"

namespace gpuguard::unwind {
namespace {

// What follows each opcode:
//   .  nothing           m  ModRM                      p  it is a prefix
//   b  1 byte            B  ModRM and 1 byte           x  it is an escape to another table
//   w  2 bytes           Z  ModRM and 2 or 4 bytes     ?  it is invalid, or no compiler emits it
//   z  2 or 4 bytes      t  ModRM, and for test an immediate
//   d  4 bytes           v  2, 4 or 8 bytes            a  an absolute address
constexpr std::string_view kOneByteOperands =
    "mmmmbz??mmmmbz?x"   // 00
    "mmmmbz??mmmmbz??"   // 10
    "mmmmbzp?mmmmbzp?"   // 20
    "mmmmbzp?mmmmbzp?"   // 30
    "pppppppppppppppp"   // 40
    "................"   // 50
    "??xmppppzZbB...."   // 60
    "bbbbbbbbbbbbbbbb"   // 70
    "BZ?Bmmmmmmmmmmmm"   // 80
    "..........?....."   // 90
    "aaaa....bz......"   // a0
    "bbbbbbbbvvvvvvvv"   // b0
    "BBw.xxBZ?.??.b??"   // c0
    "mmmm???.mmmmmmmm"   // d0
    "bbbbbbbbdd?b...."   // e0
    "p?pp..tt......mm";  // f0
constexpr std::string_view kTwoByteOperands =
    "mmmm?.?????.?m??"   // 00
    "mmmmmmmmmmmmmmmm"   // 10
    "????????mmmmmmmm"   // 20
    "....????x?x?????"   // 30
    "mmmmmmmmmmmmmmmm"   // 40
    "mmmmmmmmmmmmmmmm"   // 50
    "mmmmmmmmmmmmmmmm"   // 60
    "BBBBmmm.mmmmmmmm"   // 70
    "dddddddddddddddd"   // 80
    "mmmmmmmmmmmmmmmm"   // 90
    "...mBm??..?mBmmm"   // a0
    "mmmmmmmmmmBmmmmm"   // b0
    "mmBmBBBm........"   // c0
    "mmmmmmmmmmmmmmmm"   // d0
    "mmmmmmmmmmmmmmmm"   // e0
    "mmmmmmmmmmmmmmmm";  // f0
static_assert(kOneByteOperands.size() == 256 && kTwoByteOperands.size() == 256);

constexpr size_t kLongestInstruction = 15;

class Parser {
 public:
  explicit Parser(std::span<const uint8_t> code)
      : code_(code.first(std::min(code.size(), kLongestInstruction))) {}

  std::optional<X86Fields> Parse() {
    if (!ReadOperands(ReadOpcode()) || fields_.length > code_.size()) return std::nullopt;
    return fields_;
  }

 private:
  // Past the end this gives zeros, and Parse rejects the result by its length.
  uint8_t Byte() { return fields_.length++ < code_.size() ? code_[fields_.length - 1] : 0; }

  int64_t Signed(int bytes) {
    uint64_t value = 0;
    for (int i = 0; i < bytes; ++i) value |= uint64_t{Byte()} << (8 * i);
    const int spare = 64 - 8 * bytes;
    return static_cast<int64_t>(value << spare) >> spare;
  }

  char ReadOpcode() {
    for (fields_.opcode = Byte(); kOneByteOperands[fields_.opcode] == 'p';
         fields_.opcode = Byte()) {
      fields_.short_operand |= fields_.opcode == 0x66;
      short_address_ |= fields_.opcode == 0x67;
      fields_.segment |= fields_.opcode == 0x64 || fields_.opcode == 0x65;
      if (fields_.opcode == 0xf2 || fields_.opcode == 0xf3) fields_.repeat = fields_.opcode;
      rex_ = (fields_.opcode & 0xf0) == 0x40 ? fields_.opcode : 0;
    }
    fields_.wide_operand = (rex_ & 8) != 0;
    fields_.opcode_register = RegisterIn(fields_.opcode, 0);
    fields_.vex = fields_.opcode == 0xc4 || fields_.opcode == 0xc5 || fields_.opcode == 0x62;
    switch (fields_.opcode) {
      case 0x0f:
        fields_.map = 1;
        fields_.opcode = Byte();
        if (kTwoByteOperands[fields_.opcode] != 'x') return kTwoByteOperands[fields_.opcode];
        return ReadOpcodeInMap(fields_.opcode == 0x38 ? 2 : 3, 0);
      case 0xc5:  // Short VEX.
        return ReadOpcodeInMap(1, 1);
      case 0xc4:  // Long VEX.
        return ReadOpcodeInMap(Byte() & 0x1f, 1);
      case 0x62:  // EVEX.
        return ReadOpcodeInMap(Byte() & 0x07, 2);
      default:
        return kOneByteOperands[fields_.opcode];
    }
  }

  char ReadOpcodeInMap(int map, size_t prefix_bytes_left) {
    fields_.map = map;
    fields_.length += prefix_bytes_left;
    fields_.opcode = Byte();
    if (map == 1) return kTwoByteOperands[fields_.opcode];
    if (map == 3) return 'B';
    return map == 2 || map == 5 || map == 6 ? 'm' : '?';
  }

  // `rex_bit` is the one that holds the fourth bit of this number.
  int RegisterIn(int field, int rex_bit) const {
    return (field & 7) | ((rex_ >> rex_bit) & 1) << 3;
  }

  void ReadModRm() {
    constexpr int kNoIndex = 4;
    const uint8_t modrm = Byte();
    const int mode = modrm >> 6;
    fields_.has_modrm = true;
    fields_.extension = (modrm >> 3) & 7;
    fields_.reg = RegisterIn(modrm >> 3, 2);
    if (mode == 3) {
      fields_.rm = RegisterIn(modrm, 0);
      return;
    }
    int base = modrm & 7;
    fields_.rip_relative = mode == 0 && base == 5;
    if (base == 4) {
      const uint8_t sib = Byte();
      base = sib & 7;
      fields_.scale = 1 << (sib >> 6);
      if (const int index = RegisterIn(sib >> 3, 1); index != kNoIndex) fields_.index = index;
    }
    if (mode != 0 || base != 5) fields_.base = RegisterIn(base, 0);
    if (mode != 0 || base == 5) fields_.displacement = Signed(mode == 1 ? 1 : 4);
  }

  bool ReadOperands(char form) {
    if (form == '?' || form == 'x') return false;
    if (form == 'm' || form == 'B' || form == 'Z' || form == 't') ReadModRm();
    if (const int bytes = ImmediateSize(form); bytes != 0) fields_.immediate = Signed(bytes);
    return true;
  }

  int ImmediateSize(char form) const {
    const int operand = fields_.short_operand && !fields_.wide_operand ? 2 : 4;
    switch (form) {
      case 'b':
      case 'B':
        return 1;
      case 'w':
        return 2;
      case 'd':
        return 4;
      case 'z':
      case 'Z':
        return operand;
      case 'v':
        return fields_.wide_operand ? 8 : operand;
      case 'a':
        return short_address_ ? 4 : 8;
      case 't':
        if (fields_.extension > 1) return 0;
        return fields_.opcode == 0xf6 ? 1 : operand;
      default:
        return 0;
    }
  }

  std::span<const uint8_t> code_;
  X86Fields fields_;
  uint8_t rex_ = 0;
  bool short_address_ = false;
};

Instruction::Kind KindOf(const X86Fields& fields) {
  if (fields.map == 1 && (fields.opcode & 0xf0) == 0x80) return Instruction::kBranch;
  if (fields.map == 1 && (fields.opcode == 0x0b || fields.opcode == 0xb9))
    return Instruction::kTrap;
  if (fields.map != 0) return Instruction::kPlain;
  if ((fields.opcode & 0xf0) == 0x70 || (fields.opcode & 0xfc) == 0xe0) return Instruction::kBranch;
  if (fields.opcode == 0xe8 || (fields.opcode == 0xff && fields.extension == 2))
    return Instruction::kCall;
  if (fields.opcode == 0xe9 || fields.opcode == 0xeb) return Instruction::kJump;
  if (fields.opcode == 0xff && fields.extension == 4) return Instruction::kJump;
  if (fields.opcode == 0xc2 || fields.opcode == 0xc3) return Instruction::kReturn;
  if (fields.opcode == 0xcc || fields.opcode == 0xf4) return Instruction::kTrap;
  return Instruction::kPlain;
}

}  // namespace

std::optional<X86Fields> ParseX86(std::span<const uint8_t> code) { return Parser(code).Parse(); }

Instruction X86Decoder::Decode(std::span<const uint8_t> code) {
  const std::optional<X86Fields> fields = ParseX86(code);
  if (!fields) return {};
  Instruction instruction{KindOf(*fields), fields->length};
  if (instruction.kind == Instruction::kCall || instruction.kind == Instruction::kJump ||
      instruction.kind == Instruction::kBranch) {
    const uintptr_t next = reinterpret_cast<uintptr_t>(code.data()) + fields->length;
    if (fields->opcode != 0xff) instruction.target = next + fields->immediate;
    if (fields->rip_relative) instruction.slot = next + fields->displacement;
  }
  return instruction;
}

}  // namespace gpuguard::unwind
