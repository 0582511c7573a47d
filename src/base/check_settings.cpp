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

bool AddRule(std::string_view item, FailRules& rules) {
  const size_t colon = item.find(':');
  if (colon == std::string_view::npos) return false;
  const std::string name = Lower(Trim(item.substr(0, colon)));
  const std::string_view value = Trim(item.substr(colon + 1));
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
    } else {
      return std::nullopt;
    }
  }
  return checks.any() ? std::optional(checks) : std::nullopt;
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
