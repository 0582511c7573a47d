#include "cli/commands/set/assignments.h"

#include <algorithm>
#include <filesystem>
#include <stdexcept>

#include "analysis/render/live_text.h"
#include "base/settings.h"
#include "base/text.h"
#include "base/values.h"

namespace gpuguard::cli {
namespace {

template <class... Parts>
[[noreturn]] void Reject(const Parts&... parts) {
  throw std::invalid_argument(Cat(parts..., "; nothing was changed"));
}

const Setting& SettingNamed(std::string_view typed) {
  std::string name = Lower(Trim(typed));
  std::ranges::replace(name, '-', '_');
  for (const Setting& setting : AllSettings()) {
    if (name != Lower(setting.name) && name != render::ShortSettingName(setting.name)) {
      continue;
    }
    if (setting.live) return setting;
    Reject(name, " cannot change in a running process: restart it with ", setting.name, ", or set ",
           LiveSettingNames());
  }
  Reject('"', Shorten(typed, 64), "\" is not a setting: use ", LiveSettingNames());
}

log::Assignment ParseAssignment(std::string_view word) {
  const size_t equals = word.find('=');
  if (equals == std::string_view::npos) {
    Reject('"', Shorten(word, 64), "\" is not name=value, such as sync=1");
  }
  const Setting& setting = SettingNamed(word.substr(0, equals));
  std::string value(Unquoted(word.substr(equals + 1)));
  if (value.empty()) value = setting.fallback.empty() ? "0" : setting.fallback;

  const std::string name = render::ShortSettingName(setting.name);
  Settings parsed;
  if (!setting.apply(value, parsed)) {
    Reject(name, '=', Shorten(value, 64), " is not valid: use ", setting.values,
           setting.fallback.empty() ? "; or 0 for off" : "");
  }
  // The process has a working folder and a home of its own.
  if (!parsed.trace.empty()) {
    value =
        IsTraceFile(parsed.trace) ? std::filesystem::absolute(parsed.trace).string() : parsed.trace;
  }
  if (constexpr size_t kLongest = sizeof log::Change::value; value.size() > kLongest) {
    Reject("the value of ", name, " has ", value.size(), " bytes, and the limit is ", kLongest);
  }
  return {std::string(setting.name), value};
}

}  // namespace

std::string LiveSettingNames() {
  std::vector<std::string> names;
  for (const Setting& setting : AllSettings()) {
    if (setting.live) names.push_back(render::ShortSettingName(setting.name));
  }
  return Cat(Join({names.begin(), names.end() - 1}, ", "), " or ", names.back());
}

std::vector<log::Assignment> ParseAssignments(const std::vector<std::string>& words) {
  if (words.empty()) Reject("set needs name=value, where the name is ", LiveSettingNames());
  std::vector<log::Assignment> assignments;
  for (const std::string& word : words) {
    log::Assignment one = ParseAssignment(word);
    if (std::ranges::count(assignments, one.name, &log::Assignment::name) != 0) {
      Reject(render::ShortSettingName(one.name), " is given twice");
    }
    assignments.push_back(std::move(one));
  }
  return assignments;
}

}  // namespace gpuguard::cli
