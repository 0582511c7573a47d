#include "base/values.h"

#include <algorithm>
#include <charconv>
#include <vector>

#include "base/text.h"

namespace gpuguard {
namespace {

struct Unit {
  std::initializer_list<std::string_view> names;
  uint64_t factor;
};

bool IsOneOf(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

// Not strtod, whose decimal point follows the host's locale.
std::optional<uint64_t> ParseQuantity(std::string_view typed, std::initializer_list<Unit> units) {
  const std::string text = Lower(Trim(typed));
  const size_t end = std::min(text.find_first_not_of("0123456789."), text.size());
  std::string digits = text.substr(0, end);
  uint64_t divisor = 1;
  if (const size_t point = digits.find('.'); point != std::string::npos) {
    digits.erase(point, 1);
    if (digits.size() - point > 9) return std::nullopt;
    for (size_t i = point; i < digits.size(); ++i) divisor *= 10;
  }
  const std::optional<uint64_t> number = ParseWhole(digits);
  for (const Unit& unit : units) {
    if (!number || !IsOneOf(Trim(std::string_view(text).substr(end)), unit.names)) continue;
    const __uint128_t value = __uint128_t{*number} * unit.factor / divisor;
    if (value <= UINT64_MAX) return static_cast<uint64_t>(value);
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::string_view> ItemsOf(std::string_view text) {
  std::vector<std::string_view> items;
  int depth = 0;
  for (size_t start = 0, i = 0; i <= text.size(); ++i) {
    if (i == text.size() || (text[i] == ',' && depth <= 0)) {
      const std::string_view item = Trim(text.substr(start, i - start));
      if (!item.empty()) items.push_back(item);
      start = i + 1;
    } else {
      depth += (text[i] == '<' || text[i] == '(' ? 1 : 0) - (text[i] == '>' || text[i] == ')');
    }
  }
  return items;
}

std::string_view Unquoted(std::string_view value) {
  value = Trim(value);
  const bool quoted = value.size() >= 2 && value.front() == value.back() &&
                      (value.front() == '"' || value.front() == '\'');
  return quoted ? Trim(value.substr(1, value.size() - 2)) : value;
}

std::optional<bool> ParseSwitch(std::string_view text) {
  const std::string word = Lower(Trim(text));
  if (IsOneOf(word, {"1", "on", "true", "yes", "y", "all", "enable", "enabled"})) return true;
  if (IsOneOf(word, {"0", "off", "false", "no", "n", "none", "disable", "disabled"})) return false;
  return std::nullopt;
}

std::optional<uint64_t> ParseWhole(std::string_view text) {
  text = Trim(text);
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return number;
}

std::optional<uint64_t> ParseSize(std::string_view text) {
  return ParseQuantity(text, {{{"", "b"}, 1},
                              {{"k", "kb", "ki", "kib"}, uint64_t{1} << 10},
                              {{"m", "mb", "mi", "mib"}, uint64_t{1} << 20},
                              {{"g", "gb", "gi", "gib"}, uint64_t{1} << 30},
                              {{"t", "tb", "ti", "tib"}, uint64_t{1} << 40}});
}

std::optional<uint64_t> ParseDuration(std::string_view text) {
  return ParseQuantity(text, {{{"us"}, 1'000},
                              {{"ms", "msec"}, 1'000'000},
                              {{"", "s", "sec", "secs", "second", "seconds"}, 1'000'000'000},
                              {{"m", "min", "mins", "minute", "minutes"}, 60'000'000'000},
                              {{"h", "hr", "hour", "hours"}, 3'600'000'000'000}});
}

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector table(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      size_t& cost = table[i][j] = i + j;
      if (i == 0 || j == 0) continue;
      cost = std::min({table[i - 1][j] + 1, table[i][j - 1] + 1,
                       table[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost = std::min(cost, table[i - 2][j - 2] + 1);
      }
    }
  }
  return table[a.size()][b.size()];
}

}  // namespace gpuguard
