#include "base/selector.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/function_name.h"
#include "base/text.h"
#include "base/values.h"

namespace gpuguard {

std::optional<Selector> Selector::Parse(std::string_view text) {
  Selector selector;
  if (const std::optional<bool> all = ParseSwitch(text)) {
    if (*all) {
      selector.text_ = "1";
      selector.ranges_.push_back({0, UINT64_MAX});
    }
    return selector;
  }
  for (const std::string_view item : ItemsOf(text)) {
    if (!selector.Add(item)) return std::nullopt;
  }
  if (selector.globs_.empty() && selector.ranges_.empty()) return std::nullopt;
  selector.text_ = text;
  selector.HashGlobs();
  return selector;
}

void Selector::HashGlobs() {
  if (!globs_.empty()) globs_hash_ = std::hash<std::string>()(Join(globs_, "\n")) | 2;
}

Selector Selector::Or(const Selector& other) const {
  if (other.empty() || text_ == "1" || text_ == other.text_) return *this;
  if (empty() || other.text_ == "1") return other;
  Selector both = *this;
  both.text_ += Cat(',', other.text_);
  both.globs_.insert(both.globs_.end(), other.globs_.begin(), other.globs_.end());
  both.ranges_.insert(both.ranges_.end(), other.ranges_.begin(), other.ranges_.end());
  both.HashGlobs();
  return both;
}

bool Selector::Add(std::string_view item) {
  constexpr std::string_view kLaunch = "launch:";
  if (!Lower(item).starts_with(kLaunch) || item.substr(kLaunch.size()).starts_with(':')) {
    globs_.emplace_back(item);
    // No kernel's name starts with a digit; this is a launch number without its prefix.
    return item[0] < '0' || item[0] > '9';
  }
  item.remove_prefix(kLaunch.size());
  const size_t dash = item.find('-');
  const auto first = ParseWhole(item.substr(0, dash));
  auto last = first;
  if (dash != std::string_view::npos) {
    const std::string_view end = Trim(item.substr(dash + 1));
    last = end.empty() ? UINT64_MAX : ParseWhole(end);
  }
  if (!first || !last || *first > *last) return false;
  ranges_.push_back({*first, *last});
  return true;
}

bool Selector::ChoosesLaunch(uint64_t number) const {
  return std::ranges::any_of(ranges_, [number](const Range& range) {
    return range.first <= number && number <= range.last;
  });
}

bool Selector::ChoosesKernel(const std::string& mangled) const {
  if (globs_.empty()) return false;
  const std::string full = Demangle(mangled);
  const std::string bare = BareName(full);
  const std::string templated = WithoutSignature(full);
  const std::string unqualified =
      templated.substr(std::min(templated.find(bare + '<'), templated.size()));
  for (const std::string& name :
       {mangled, full, templated, unqualified, WithoutTemplates(full), bare}) {
    for (const std::string& glob : globs_) {
      if (glob == name || fnmatch(glob.c_str(), name.c_str(), 0) == 0) return true;
    }
  }
  return false;
}

}  // namespace gpuguard
