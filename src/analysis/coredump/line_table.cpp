#include "analysis/coredump/line_table.h"

#include <algorithm>
#include <optional>

#include "analysis/coredump/elf_image.h"
#include "base/text.h"

namespace gpuguard::coredump {
namespace {

constexpr size_t kMostFiles = size_t{1} << 16;
constexpr size_t kMostRows = size_t{1} << 21;
constexpr size_t kDeepestInlining = 64;

// Reading past the end gives zeros.
class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : rest_(bytes) {}

  bool done() const { return rest_.empty(); }
  std::string_view Take(uint64_t size) {
    const std::string_view part = rest_.substr(0, size);
    rest_.remove_prefix(part.size());
    return part;
  }
  template <class Number>
  Number Fixed() {
    return RecordAt<Number>(Take(sizeof(Number)));
  }
  std::string_view String() {
    const std::string_view text = Take(StringAt(rest_, 0).size());
    Take(1);
    return text;
  }
  // A signed one comes in two's complement.
  uint64_t Leb128(bool is_signed = false) {
    uint64_t value = 0;
    for (unsigned shift = 7;; shift += 7) {
      const auto byte = Fixed<uint8_t>();
      value |= uint64_t{byte & 0x7fU} << (shift - 7);
      if (shift >= 64) return value;
      if (byte < 0x80) return is_signed && (byte & 0x40) != 0 ? value | UINT64_MAX << shift : value;
    }
  }

 private:
  std::string_view rest_;
};

// One compilation unit, of DWARF 2 to 4.
class Unit {
 public:
  Unit(std::string_view bytes, std::string_view strings);

  std::vector<log::KernelFrame> Find(uint64_t pc);

 private:
  struct File {
    std::string_view name;
    uint64_t folder;
  };
  struct Row {
    uint64_t address = 0;
    uint32_t file = 1;
    uint32_t line = 1;
    uint32_t caller = 0;    // A row of this sequence, from 1; or 0 if it is not inlined.
    uint32_t function = 0;  // The inlined one's name, among the strings.
  };
  enum class Step { kNothing, kRow, kEnd };

  Step Run(uint8_t opcode);
  Step RunExtended(Cursor operands);
  std::string PathOf(uint32_t file) const;
  std::vector<log::KernelFrame> FramesOf(const std::vector<Row>& rows, uint64_t pc) const;

  Cursor program_;
  std::string_view strings_;
  uint8_t instruction_bytes_ = 0;
  int8_t line_base_ = 0;
  uint8_t line_range_ = 0;
  std::string_view operand_counts_;  // Of the standard opcodes, from 1.
  std::vector<std::string_view> folders_;
  std::vector<File> files_;
  Row row_;
};

Unit::Unit(std::string_view bytes, std::string_view strings) : program_(bytes) {
  const auto version = program_.Fixed<uint16_t>();
  if (version < 2 || version > 4) return;
  Cursor header(program_.Take(program_.Fixed<uint32_t>()));
  instruction_bytes_ = header.Fixed<uint8_t>();
  header.Take(version == 4 ? 2 : 1);
  line_base_ = header.Fixed<int8_t>();
  line_range_ = header.Fixed<uint8_t>();
  operand_counts_ = header.Take(std::max<uint8_t>(header.Fixed<uint8_t>(), 1) - 1);
  for (auto folder = header.String(); !folder.empty(); folder = header.String()) {
    if (folders_.size() < kMostFiles) folders_.push_back(folder);
  }
  for (auto name = header.String(); !name.empty(); name = header.String()) {
    const File file{name, header.Leb128()};
    header.Leb128();  // Its time.
    header.Leb128();  // Its size.
    if (files_.size() < kMostFiles) files_.push_back(file);
  }
  // ptxas adds where this unit's names of inlined functions begin.
  strings_ = strings.substr(std::min<size_t>(header.Fixed<uint32_t>(), strings.size()));
}

Unit::Step Unit::RunExtended(Cursor operands) {
  enum : uint8_t { kEndSequence = 1, kSetAddress = 2, kInlinedCall = 0x90, kSetFunction = 0x91 };
  const auto opcode = operands.Fixed<uint8_t>();
  if (opcode == kSetAddress) row_.address = operands.Fixed<uint64_t>();
  if (opcode == kInlinedCall) row_.caller = operands.Leb128();
  if (opcode == kInlinedCall || opcode == kSetFunction) row_.function = operands.Leb128();
  return opcode == kEndSequence ? Step::kEnd : Step::kNothing;
}

Unit::Step Unit::Run(uint8_t opcode) {
  enum : uint8_t {
    kExtended,
    kCopy,
    kAdvancePc,
    kAdvanceLine,
    kSetFile,
    kConstAddPc = 8,
    kFixedAdvancePc
  };
  const size_t first_special = operand_counts_.size() + 1;
  if (opcode >= first_special) {
    row_.address += (opcode - first_special) / line_range_ * instruction_bytes_;
    row_.line += line_base_ + (opcode - first_special) % line_range_;
    return Step::kRow;
  }
  switch (opcode) {
    case kExtended:
      return RunExtended(Cursor(program_.Take(program_.Leb128())));
    case kCopy:
      return Step::kRow;
    case kAdvancePc:
      row_.address += program_.Leb128() * instruction_bytes_;
      break;
    case kAdvanceLine:
      row_.line += program_.Leb128(true);
      break;
    case kSetFile:
      row_.file = program_.Leb128();
      break;
    case kConstAddPc:
      row_.address += (UINT8_MAX - first_special) / line_range_ * instruction_bytes_;
      break;
    case kFixedAdvancePc:
      row_.address += program_.Fixed<uint16_t>();
      break;
    default:
      for (uint8_t left = operand_counts_[opcode - 1]; left != 0; --left) program_.Leb128();
  }
  return Step::kNothing;
}

std::string Unit::PathOf(uint32_t file) const {
  if (file - 1 >= files_.size()) return {};
  const auto& [name, folder] = files_[file - 1];
  if (name.starts_with('/') || folder - 1 >= folders_.size()) return std::string(name);
  return Cat(folders_[folder - 1], '/', name);
}

std::vector<log::KernelFrame> Unit::FramesOf(const std::vector<Row>& rows, uint64_t pc) const {
  size_t number = rows.size();
  while (rows[number - 1].address > pc) --number;
  std::vector<log::KernelFrame> frames;
  while (frames.size() < kDeepestInlining) {
    const Row& row = rows[number - 1];
    const bool inlined = row.caller != 0 && row.caller < number;
    frames.push_back(
        {std::string(inlined ? StringAt(strings_, row.function) : ""), PathOf(row.file), row.line});
    if (!inlined) break;
    number = row.caller;
  }
  return frames;
}

std::vector<log::KernelFrame> Unit::Find(uint64_t pc) {
  std::vector<Row> rows;
  while (line_range_ != 0 && !program_.done() && rows.size() < kMostRows) {
    const Step step = Run(program_.Fixed<uint8_t>());
    if (step == Step::kRow) rows.push_back(row_);
    if (step != Step::kEnd) continue;
    if (!rows.empty() && rows[0].address <= pc && pc < row_.address) return FramesOf(rows, pc);
    rows.clear();
    row_ = {};
  }
  return {};
}

}  // namespace

std::vector<log::KernelFrame> LinesAt(uint64_t pc, std::string_view table,
                                      std::string_view strings) {
  for (Cursor units(table); !units.done();) {
    auto frames = Unit(units.Take(units.Fixed<uint32_t>()), strings).Find(pc);
    if (!frames.empty()) return frames;
  }
  return {};
}

}  // namespace gpuguard::coredump
