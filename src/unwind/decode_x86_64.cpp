#include <algorithm>
#include <string_view>

#include "unwind/decode.h"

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

  Instruction Parse() {
    if (!ReadOperands(ReadOpcode()) || length_ > code_.size()) return {};
    Instruction instruction{Kind(), length_};
    if (instruction.kind == Instruction::kCall || instruction.kind == Instruction::kJump ||
        instruction.kind == Instruction::kBranch) {
      const uintptr_t next = reinterpret_cast<uintptr_t>(code_.data()) + length_;
      if (opcode_ != 0xff) instruction.target = next + immediate_;
      if (rip_relative_) instruction.slot = next + displacement_;
    }
    return instruction;
  }

 private:
  // Past the end this gives zeros, and Parse rejects the result by its length.
  uint8_t Byte() { return length_++ < code_.size() ? code_[length_ - 1] : 0; }

  int64_t Signed(int bytes) {
    uint64_t value = 0;
    for (int i = 0; i < bytes; ++i) value |= uint64_t{Byte()} << (8 * i);
    const int spare = 64 - 8 * bytes;
    return static_cast<int64_t>(value << spare) >> spare;
  }

  char ReadOpcode() {
    for (opcode_ = Byte(); kOneByteOperands[opcode_] == 'p'; opcode_ = Byte()) {
      short_operand_ |= opcode_ == 0x66;
      short_address_ |= opcode_ == 0x67;
      wide_operand_ = (opcode_ & 0xf8) == 0x48;
    }
    switch (opcode_) {
      case 0x0f:
        map_ = 1;
        opcode_ = Byte();
        if (kTwoByteOperands[opcode_] != 'x') return kTwoByteOperands[opcode_];
        return ReadOpcodeInMap(opcode_ == 0x38 ? 2 : 3, 0);
      case 0xc5:  // Short VEX.
        return ReadOpcodeInMap(1, 1);
      case 0xc4:  // Long VEX.
        return ReadOpcodeInMap(Byte() & 0x1f, 1);
      case 0x62:  // EVEX.
        return ReadOpcodeInMap(Byte() & 0x07, 2);
      default:
        return kOneByteOperands[opcode_];
    }
  }

  char ReadOpcodeInMap(int map, size_t prefix_bytes_left) {
    map_ = map;
    length_ += prefix_bytes_left;
    opcode_ = Byte();
    if (map == 1) return kTwoByteOperands[opcode_];
    if (map == 3) return 'B';
    return map == 2 || map == 5 || map == 6 ? 'm' : '?';
  }

  void ReadModRm() {
    const uint8_t modrm = Byte();
    const int mode = modrm >> 6;
    extension_ = (modrm >> 3) & 7;
    if (mode == 3) return;
    const int base = (modrm & 7) == 4 ? Byte() & 7 : modrm & 7;
    rip_relative_ = mode == 0 && (modrm & 7) == 5;
    if (mode != 0 || base == 5) displacement_ = Signed(mode == 1 ? 1 : 4);
  }

  bool ReadOperands(char form) {
    if (form == '?' || form == 'x') return false;
    if (form == 'm' || form == 'B' || form == 'Z' || form == 't') ReadModRm();
    if (const int bytes = ImmediateSize(form); bytes != 0) immediate_ = Signed(bytes);
    return true;
  }

  int ImmediateSize(char form) const {
    const int operand = short_operand_ && !wide_operand_ ? 2 : 4;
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
        return wide_operand_ ? 8 : operand;
      case 'a':
        return short_address_ ? 4 : 8;
      case 't':
        if (extension_ > 1) return 0;
        return opcode_ == 0xf6 ? 1 : operand;
      default:
        return 0;
    }
  }

  Instruction::Kind Kind() const {
    if (map_ == 1 && (opcode_ & 0xf0) == 0x80) return Instruction::kBranch;
    if (map_ == 1 && (opcode_ == 0x0b || opcode_ == 0xb9)) return Instruction::kTrap;
    if (map_ != 0) return Instruction::kPlain;
    if ((opcode_ & 0xf0) == 0x70 || (opcode_ & 0xfc) == 0xe0) return Instruction::kBranch;
    if (opcode_ == 0xe8 || (opcode_ == 0xff && extension_ == 2)) return Instruction::kCall;
    if (opcode_ == 0xe9 || opcode_ == 0xeb) return Instruction::kJump;
    if (opcode_ == 0xff && extension_ == 4) return Instruction::kJump;
    if (opcode_ == 0xc2 || opcode_ == 0xc3) return Instruction::kReturn;
    if (opcode_ == 0xcc || opcode_ == 0xf4) return Instruction::kTrap;
    return Instruction::kPlain;
  }

  std::span<const uint8_t> code_;
  size_t length_ = 0;
  int map_ = 0;
  uint8_t opcode_ = 0;
  int extension_ = 0;  // The middle field of ModRM, which some opcodes use as a part of themselves.
  bool short_operand_ = false;
  bool wide_operand_ = false;
  bool short_address_ = false;
  bool rip_relative_ = false;
  int64_t displacement_ = 0;
  int64_t immediate_ = 0;
};

}  // namespace

Instruction X86Decoder::Decode(std::span<const uint8_t> code) { return Parser(code).Parse(); }

}  // namespace gpuguard::unwind
