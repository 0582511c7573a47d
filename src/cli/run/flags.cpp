#include <algorithm>
#include <array>
#include <filesystem>
#include <stdexcept>
#include <utility>

#include "base/text.h"
#include "base/values.h"
#include "cli/run/run.h"
#include "cli/subprocess.h"

namespace gpuguard::cli {
namespace {

const Setting& SettingFor(const std::string& flag) {
  std::string spelled = flag;
  std::ranges::replace(spelled, '_', '-');
  const auto distance = [&](const Setting& setting) {
    const std::string known = FlagFor(setting);
    return known.empty() ? SIZE_MAX : EditDistance(spelled.substr(0, 64), known);
  };
  const Setting& nearest = *std::ranges::min_element(AllSettings(), {}, distance);
  if (distance(nearest) == 0) return nearest;
  const std::string word = flag.substr(std::min(flag.find_first_not_of('-'), flag.size()));
  const bool is_check = !ParseSwitch(word).has_value() && CheckList::Parse(word);
  const std::string meant = is_check                 ? "--check " + word
                            : distance(nearest) <= 2 ? FlagFor(nearest)
                                                     : "";
  throw std::runtime_error(
      Cat("run has no flag ", Shorten(flag, 64), "; ",
          meant.empty() ? "see run --help" : Cat("did you mean ", meant, '?')));
}

// Paths become absolute, since the job's processes may start in other folders.
std::string CheckedValue(const Setting& setting, const std::string& value) {
  const std::string variable = Cat(setting.name, '=', value);
  const std::array<const char*, 2> environment = {variable.c_str(), nullptr};
  const Settings read = ReadSettings(environment.data());
  if (!read.warnings.empty()) {
    throw std::runtime_error(
        Cat(FlagFor(setting), ' ', Shorten(value, 64), " is not valid: use ", setting.values));
  }
  if (!read.dir.empty()) return std::filesystem::absolute(read.dir);
  if (IsTraceFile(read.trace)) return std::filesystem::absolute(read.trace);
  return value;
}

// In `--sync python train.py` the flag has no value; in `--sync gemm -- python` it has one.
bool StartsWithValue(std::span<const std::string> rest) {
  return rest.size() > 1 && !rest[0].starts_with("--") && rest[1].starts_with("--") &&
         std::ranges::count(rest, "--") != 0;
}

// So it has in `--check races python`, where the setting takes only certain words.
bool StartsWithKeyword(std::span<const std::string> rest, const Setting& setting) {
  Settings scratch;
  return rest.size() > 1 && !setting.apply("anything", scratch) &&
         setting.apply(rest[0], scratch) && FindProgram(rest[0]).empty();
}

}  // namespace

std::string FlagFor(const Setting& setting) {
  const size_t underscore = setting.name.find('_');
  if (underscore == std::string_view::npos) return {};
  std::string flag = Cat('-', Lower(setting.name.substr(underscore)));
  std::ranges::replace(flag, '_', '-');
  return flag;
}

bool ValueIsOptional(const Setting& setting) {
  Settings scratch;
  return setting.apply("on", scratch) && scratch.dir.empty();
}

RunRequest ParseRunFlags(std::span<const std::string> words) {
  RunRequest request;
  const auto take = [&words] { return std::exchange(words, words.subspan(1)).front(); };
  while (!words.empty() && words[0].starts_with('-')) {
    const std::string word = take();
    if (word == "--") break;
    if (word == "-h" || word == "--help") return {{}, {}, true};
    const size_t equals = word.find('=');
    const Setting& setting = SettingFor(word.substr(0, equals));
    std::string value = "1";
    if (equals != std::string::npos) {
      value = word.substr(equals + 1);
    } else if (ValueIsOptional(setting)) {
      if (StartsWithValue(words) || StartsWithKeyword(words, setting)) value = take();
    } else if (words.empty() || words[0].starts_with("--")) {
      throw std::runtime_error(Cat(word, " needs a value: ", setting.values));
    } else {
      value = take();
    }
    request.variables.push_back(Cat(setting.name, '=', CheckedValue(setting, value)));
  }
  if (words.empty()) {
    throw std::runtime_error("run needs a command, as in: gpuguard run -- python train.py");
  }
  request.command.assign(words.begin(), words.end());
  return request;
}

}  // namespace gpuguard::cli
