#include "base/check_settings.h"

#include <algorithm>

#include "base/text.h"
#include "base/values.h"

namespace gpuguard {
namespace {

bool AddRange(std::string_view text, FailRules& rules) {
  const size_t dash = text.find('-');
  const auto first = ParseWhole(text.substr(0, dash));
  auto last = first;
  if (dash != std::string_view::npos) {
    last = dash + 1 == text.size() ? UINT64_MAX : ParseWhole(text.substr(dash + 1));
  }
  if (!first || !last || *first == 0 || *first > *last) return false;
  rules.nth.emplace_back(*first, *last);
  return true;
}

bool AddLimit(std::string_view text, std::optional<uint64_t>& limit) {
  const auto size = ParseSize(text);
  if (size) limit = std::min(*size, limit.value_or(UINT64_MAX));
  return size.has_value();
}

// Of NAME:VALUE. Both are empty if there is no colon.
std::pair<std::string, std::string_view> NameAndValue(std::string_view item) {
  const size_t colon = item.find(':');
  if (colon == std::string_view::npos) return {};
  return {Lower(Trim(item.substr(0, colon))), Trim(item.substr(colon + 1))};
}

bool AddRule(std::string_view item, FenceRules& rules) {
  constexpr uint64_t kMostSlack = uint64_t{1} << 30;
  const auto [name, value] = NameAndValue(item);
  if (name == "site" || name == "skip") {
    (name == "site" ? rules.sites : rules.skipped).emplace_back(value);
    return !value.empty();
  }
  const std::optional<uint64_t> size = ParseSize(value);
  if (!size) return false;
  if (name == "over") {
    rules.over = *size;
  } else if (name == "under") {
    rules.under = *size;
  } else if (name == "slack" && *size <= kMostSlack) {
    rules.slack = *size;
  } else if (name == "extra") {
    rules.extra = size;
  } else {
    return false;
  }
  return rules.over < rules.under;
}

bool AddRule(std::string_view item, FailRules& rules) {
  const auto [name, value] = NameAndValue(item);
  if (name == "nth") return AddRange(value, rules);
  if (name == "over") return AddLimit(value, rules.over);
  if (name == "budget") return AddLimit(value, rules.budget);
  rules.sites.emplace_back(value);
  return name == "site" && !value.empty();
}

}  // namespace

std::optional<CheckList> CheckList::Parse(std::string_view text) {
  std::string names = Lower(text);
  if (const auto all = names == "all" ? true : ParseSwitch(names)) {
    return CheckList{*all, *all, *all};
  }
  std::ranges::replace(names, ' ', ',');
  CheckList checks;
  for (const std::string_view name : ItemsOf(names)) {
    if (name == "args") {
      checks.args = true;
    } else if (name == "redzones" || name == "redzone") {
      checks.redzones = true;
    } else if (name == "poison") {
      checks.poison = true;
    } else if (name == "fence" || name == "fences") {
      checks.fence = true;
    } else if (name == "races" || name == "race") {
      checks.races = true;
    } else if (name == "all") {
      checks.args = checks.redzones = checks.poison = true;
    } else {
      return std::nullopt;
    }
  }
  return checks.any() || checks.races ? std::optional(checks) : std::nullopt;
}

std::optional<FenceRules> FenceRules::Parse(std::string_view text) {
  FenceRules rules;
  if (const std::optional<bool> on = ParseSwitch(text)) {
    rules.on = *on;
    return rules;
  }
  for (const std::string_view item : ItemsOf(text)) {
    if (!AddRule(item, rules)) return std::nullopt;
    rules.on = true;
  }
  return rules.on ? std::optional(rules) : std::nullopt;
}

std::optional<FailRules> FailRules::Parse(std::string_view text) {
  FailRules rules;
  if (ParseSwitch(text) == false) return rules;
  for (const std::string_view item : ItemsOf(text)) {
    if (!AddRule(item, rules)) return std::nullopt;
    rules.text = text;
  }
  return rules.empty() ? std::nullopt : std::optional(rules);
}

}  // namespace gpuguard
