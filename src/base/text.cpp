#include "base/text.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/at_start.h"

namespace gpuguard {
namespace {

bool IsContinuation(char byte) { return (static_cast<uint8_t>(byte) & 0xc0) == 0x80; }

// The length of the printable UTF-8 character that `text` starts with, or 0.
size_t PrintableLength(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return 0;
  uint32_t code = lead & (0x7f >> length);
  for (size_t i = 1; i < length; ++i) {
    if (!IsContinuation(text[i])) return 0;
    code = code << 6 | (text[i] & 0x3f);
  }
  constexpr std::array<uint32_t, 5> kSmallest = {0, 0, 0xa0, 0x800, 0x10000};
  const bool invalid = code < kSmallest[length] || code > 0x10ffff || (code >> 11) == 0x1b;
  const bool reorders = code == 0x61c || code == 0x200e || code == 0x200f ||
                        (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return invalid || reorders ? 0 : length;
}

// `value` in units of `unit`, with one decimal where that is not zero.
std::string Scaled(uint64_t value, uint64_t unit, std::string_view name) {
  const auto tenths = static_cast<uint64_t>((__uint128_t{value} * 10 + unit / 2) / unit);
  return tenths % 10 == 0 ? Cat(tenths / 10, ' ', name)
                          : Cat(tenths / 10, '.', tenths % 10, ' ', name);
}

}  // namespace

std::string Hex(uint64_t value) {
  std::array<char, 16> digits{};
  return "0x" +
         std::string(digits.data(), std::to_chars(digits.begin(), digits.end(), value, 16).ptr);
}

std::string HumanBytes(uint64_t bytes) {
  constexpr std::array<std::string_view, 7> kUnits = {"B",   "KiB", "MiB", "GiB",
                                                      "TiB", "PiB", "EiB"};
  size_t unit = 0;
  while (unit + 1 < kUnits.size() && bytes >> (10 * (unit + 1)) != 0) ++unit;
  return Scaled(bytes, uint64_t{1} << (10 * unit), kUnits[unit]);
}

std::string HumanDuration(uint64_t nanoseconds) {
  if (nanoseconds >= 1'000'000'000) return Scaled(nanoseconds, 1'000'000'000, "s");
  if (nanoseconds >= 1'000'000) return Scaled(nanoseconds, 1'000'000, "ms");
  return Scaled(nanoseconds, 1'000, "us");
}

std::string Count(uint64_t count, std::string_view noun, std::string_view plural) {
  if (count == 1) return Cat("1 ", noun);
  return plural.empty() ? Cat(count, ' ', noun, 's') : Cat(count, ' ', plural);
}

std::string Printable(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string out;
  while (!text.empty()) {
    const size_t length = PrintableLength(text);
    const auto byte = static_cast<uint8_t>(text[0]);
    out +=
        length != 0 ? text.substr(0, length) : Cat("\\x", kDigits[byte >> 4], kDigits[byte & 15]);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return out;
}

std::string Shorten(std::string_view text, size_t limit) {
  if (text.size() <= limit) return std::string(text);
  size_t keep = limit > 3 ? limit - 3 : 0;
  while (keep > 0 && IsContinuation(text[keep])) --keep;
  return Cat(text.substr(0, keep), "...");
}

std::string ShellQuote(std::string_view text) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=/.,:@%";
  if (!text.empty() && text.find_first_not_of(kPlain) == std::string_view::npos) {
    return std::string(text);
  }
  std::string out = "'";
  for (const char letter : text) out += letter == '\'' ? "'\\''" : std::string(1, letter);
  return out + "'";
}

std::string Padded(std::string_view text, size_t width) {
  return Cat(text, std::string(width - std::min(width, text.size()), ' '));
}

std::string Lower(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower;
}

std::vector<std::string> Words(std::string_view text, std::string_view separators) {
  std::vector<std::string> words;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of(separators), text.size());
    if (end != 0) words.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return words;
}

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string_view BaseName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool ContainsAny(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [text](auto part) { return Contains(text, part); });
}

GPUGUARD_AT_START bool StartsWithAny(std::string_view text,
                                     std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [text](auto prefix) { return text.starts_with(prefix); });
}

std::string Join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string out;
  for (size_t i = 0; i < parts.size(); ++i) out.append(i == 0 ? "" : separator).append(parts[i]);
  return out;
}

}  // namespace gpuguard
