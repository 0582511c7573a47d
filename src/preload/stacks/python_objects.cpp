#include "preload/stacks/python_objects.h"

#include <algorithm>
#include <span>

namespace gpuguard::stacks {
namespace {

using Table = std::span<const uint8_t>;

void AppendCharacter(std::string& out, uint32_t character) {
  if (character < 0x80 || (character >= 0xdc80 && character <= 0xdcff)) {
    out += static_cast<char>(character);
    return;
  }
  constexpr uint8_t kLeads[] = {0, 0xc0, 0xe0, 0xf0};
  int trailing = 1 + (character >= 0x800) + (character >= 0x10000);
  out += static_cast<char>(kLeads[trailing] | character >> (6 * trailing));
  while (trailing-- > 0) out += static_cast<char>(0x80 | (character >> (6 * trailing) & 0x3f));
}

// 3.9: pairs of a step in the bytecode and the step in lines that applies from there on.
int64_t LineFromSteps(Table table, int64_t line, int64_t offset) {
  for (size_t at = 0; at + 1 < table.size(); at += 2) {
    offset -= table[at];
    if (offset < 0) break;
    line += static_cast<int8_t>(table[at + 1]);
  }
  return line;
}

// 3.10: pairs of the length of a range and its step in lines.
int64_t LineFromRanges(Table table, int64_t line, int64_t offset) {
  constexpr uint8_t kNoLine = 0x80;
  for (size_t at = 0; at + 1 < table.size(); at += 2) {
    const bool has_line = table[at + 1] != kNoLine;
    if (has_line) line += static_cast<int8_t>(table[at + 1]);
    offset -= table[at];
    if (offset < 0) return has_line ? line : 0;
  }
  return 0;
}

// Six bits a byte, the least significant first, with the sign in the lowest bit.
int64_t SignedVarint(Table bytes) {
  int64_t value = 0;
  for (size_t at = 0; at < std::min<size_t>(bytes.size(), 6); ++at) {
    value |= int64_t{bytes[at] & 0x3f} << (6 * at);
    if ((bytes[at] & 0x40) == 0) break;
  }
  return (value & 1) != 0 ? -(value >> 1) : value >> 1;
}

// 3.11 on: entries of several forms. Only the first byte of each has its top bit set.
int64_t LineFromLocations(Table table, int64_t line, int64_t offset) {
  constexpr int kOneLine0 = 10, kOneLine2 = 12, kNoColumns = 13, kLong = 14, kNoLocation = 15;
  for (size_t at = 0; at < table.size(); ++at) {
    if ((table[at] & 0x80) == 0) continue;
    const int form = table[at] >> 3 & 15;
    if (form >= kOneLine0 && form <= kOneLine2) line += form - kOneLine0;
    if (form == kNoColumns || form == kLong) line += SignedVarint(table.subspan(at + 1));
    offset -= 2 * ((table[at] & 7) + 1);
    if (offset < 0) return form == kNoLocation ? 0 : line;
  }
  return 0;
}

}  // namespace

std::string PythonText(const PythonLayout& layout, PythonPointer text) {
  const uint32_t state = Field<uint32_t>(text, layout.text_state()) >> layout.text_kind_shift;
  const uint32_t width = state & 7;
  const bool compact = (state & 8) != 0;  // Instances of subclasses are not.
  const bool ascii = (state & 16) != 0;
  if (width != 1 && width != 2 && width != 4) return {};
  const PythonPointer data =
      compact ? text + (ascii ? layout.text_ascii_size : layout.text_compact_size)
              : Field(text, layout.text_compact_size);
  const uint64_t length =
      std::min(Field<uint64_t>(text, layout.object_length()), kLongestPythonText);
  std::string out;
  for (uint64_t index = 0; index < length; ++index) {
    uint32_t character = 0;
    std::memcpy(&character, data + index * width, width);
    AppendCharacter(out, character);
  }
  return out;
}

uint32_t PythonLine(const PythonLayout& layout, PythonPointer code, int64_t offset) {
  int64_t line = Field<int>(code, layout.code_first_line);
  if (offset >= 0) {
    const PythonPointer bytes = Field(code, layout.code_lines);
    const Table table(reinterpret_cast<const uint8_t*>(bytes + layout.bytes_data()),
                      Field<size_t>(bytes, layout.object_length()));
    const auto decode = layout.minor == 9    ? LineFromSteps
                        : layout.minor == 10 ? LineFromRanges
                                             : LineFromLocations;
    line = decode(table, line, offset);
  }
  return std::max<int64_t>(line, 0);
}

}  // namespace gpuguard::stacks
