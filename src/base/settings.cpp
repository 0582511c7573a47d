#include "base/settings.h"

#include <algorithm>

#include "base/at_start.h"
#include "base/text.h"
#include "base/values.h"

namespace gpuguard {
namespace {

template <class T>
bool Set(T& field, std::optional<T> value) {
  if (value) field = std::move(*value);
  return value.has_value();
}

template <class Enum>
std::optional<Enum> Choice(std::string_view text, std::initializer_list<std::string_view> names) {
  const auto* name = std::ranges::find(names, Lower(text));
  if (name == names.end()) return std::nullopt;
  return static_cast<Enum>(name - names.begin());
}

std::optional<uint64_t> Within(std::optional<uint64_t> value, uint64_t least, uint64_t most) {
  return value && *value >= least && *value <= most ? value : std::nullopt;
}

// An environment file does not expand the tilde as a shell does.
std::string Path(std::string_view text) {
  const char* home = getenv("HOME");
  return text.starts_with("~/") && home != nullptr ? Cat(home, text.substr(1)) : std::string(text);
}

std::optional<uint64_t> HangLimit(std::string_view text) {
  const std::optional<uint64_t> limit = ParseDuration(text);
  if (limit == 0 || ParseSwitch(text) == false) return 0;
  return Within(limit, 10'000'000, 86'400'000'000'000);
}

// A small bare number is meant as a count of logs. Read as bytes, it would delete them all.
std::optional<uint64_t> KeepLimit(std::string_view text) {
  if (Lower(text) == "all" || ParseSwitch(text) == true) return UINT64_MAX;
  const std::optional<uint64_t> bare = ParseWhole(text);
  return bare > 0U && bare < kMinLogSize ? std::nullopt : ParseSize(text);
}

std::optional<ExitOn> ParseExitOn(std::string_view text) {
  if (const std::optional<bool> both = ParseSwitch(text)) return ExitOn{*both, *both};
  ExitOn chosen;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of(", "), text.size());
    const std::string word = Lower(text.substr(0, end));
    if (!word.empty() && word != "fault" && word != "hang") return std::nullopt;
    chosen.fault = chosen.fault || word == "fault";
    chosen.hang = chosen.hang || word == "hang";
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return chosen;
}

constexpr bool kLive = true;

constexpr Setting kSettings[] = {
    {"GPUGUARD", "1 or 0", "1", "0 passes everything through",
     [](std::string_view value, Settings& s) { return Set(s.enabled, ParseSwitch(value)); }},
    {"GPUGUARD_DIR", "a folder", "", "Where logs go; gpuguard-UID in the temporary folder if unset",
     [](std::string_view value, Settings& s) { return Set(s.dir, {Path(value)}); }},
    {"GPUGUARD_LOG_SIZE", "a size from 256K to 4G", "16M", "Size of one log",
     [](std::string_view value, Settings& s) {
       return Set(s.log_size, Within(ParseSize(value), kMinLogSize, kMaxLogSize));
     }},
    {"GPUGUARD_KEEP", "a size such as 500M, 0 or all", "1G",
     "Total size of old logs to keep; clean runs go first",
     [](std::string_view value, Settings& s) { return Set(s.keep_bytes, KeepLimit(value)); }},
    {"GPUGUARD_TRACE", "stderr, stdout or a file", "",
     "Print one line for each call, with its site",
     [](std::string_view value, Settings& s) {
       if (value == "-") value = "stdout";
       if (!value.empty() && !IsTraceFile(Lower(value))) return Set(s.trace, {Lower(value)});
       const std::optional<bool> on = ParseSwitch(value);
       return Set(s.trace, {!on ? Path(value) : *on ? "stderr" : ""});
     },
     kLive},
    {"GPUGUARD_VERBOSITY", "quiet, warn, info or debug", "warn", "How much goes to stderr",
     [](std::string_view value, Settings& s) {
       return Set(s.verbosity, Choice<Verbosity>(Lower(value) == "warning" ? "warn" : value,
                                                 {"quiet", "warn", "info", "debug"}));
     }},
    {"GPUGUARD_FORMAT", "text or json", "text", "json prints each finding as one line of JSON",
     [](std::string_view value, Settings& s) {
       return Set(s.format, Choice<OutputFormat>(value, {"text", "json"}));
     }},
    {"GPUGUARD_OOM", "auto, throw or return", "auto", "When a failed allocation throws",
     [](std::string_view value, Settings& s) {
       return Set(s.oom, Choice<OomMode>(value, {"auto", "throw", "return"}));
     },
     kLive},
    {"GPUGUARD_HIP_FAULT", "abort or error", "abort",
     "error turns ROCm's abort after a fault into a sticky error (experimental)",
     [](std::string_view value, Settings& s) {
       return Set(s.hip_fault, Choice<HipFault>(value, {"abort", "error"}));
     }},
    {"GPUGUARD_SYNC", "1, or a list of kernel-name globs and launch:FROM-TO ranges", "",
     "Wait for the chosen launches, to name a faulting kernel for certain",
     [](std::string_view value, Settings& s) { return Set(s.sync, Selector::Parse(value)); },
     kLive},
    {"GPUGUARD_SYNC_TIMEOUT", "a time from 1ms to 24h", "2s",
     "How long sync mode waits for a stream",
     [](std::string_view value, Settings& s) {
       return Set(s.sync_timeout_ns, Within(ParseDuration(value), 1'000'000, 86'400'000'000'000));
     }},
    {"GPUGUARD_MARKERS", "1, or a list of kernel-name globs and launch:FROM-TO ranges", "",
     "Have the GPU mark its progress around the chosen launches, without waiting",
     [](std::string_view value, Settings& s) { return Set(s.markers, Selector::Parse(value)); },
     kLive},
    {"GPUGUARD_GRAPH_MARKERS", "1 or 0", "0",
     "Mark the kernels inside graphs too; implies GPUGUARD_MARKERS=1 if that is unset",
     [](std::string_view value, Settings& s) { return Set(s.graph_markers, ParseSwitch(value)); }},
    {"GPUGUARD_COREDUMP", "1 or 0", "0",
     "At a fault, have NVIDIA's driver write a small dump that names the kernel, and abort",
     [](std::string_view value, Settings& s) { return Set(s.coredump, ParseSwitch(value)); }},
    {"GPUGUARD_HANG", "a time from 10ms to 24h", "",
     "Report a GPU call or a polling loop that has waited this long",
     [](std::string_view value, Settings& s) { return Set(s.hang_ns, HangLimit(value)); }, kLive},
    {"GPUGUARD_EXIT_ON", "fault, hang or fault,hang", "",
     "End the process after that verdict: status 86 for a fault, 87 for a hang",
     [](std::string_view value, Settings& s) { return Set(s.exit_on, ParseExitOn(value)); }},
    {"GPUGUARD_CHECK", "all, or a list of args, redzones, poison, fence and races", "",
     "Refuse bad pointers, catch writes past a block, fill new memory with NaN, find races",
     [](std::string_view value, Settings& s) { return Set(s.checks, CheckList::Parse(value)); }},
    {"GPUGUARD_FENCE",
     "1, or a list of over:SIZE, under:SIZE, site:GLOB, skip:GLOB, slack:SIZE and extra:SIZE", "",
     "Make overruns and uses after free fault, in the chosen blocks; under run, in each tensor",
     [](std::string_view value, Settings& s) { return Set(s.fence, FenceRules::Parse(value)); }},
    {"GPUGUARD_FAIL_ALLOC", "a list of nth:N, over:SIZE, budget:SIZE and site:GLOB", "",
     "Make the chosen allocations run out of memory",
     [](std::string_view value, Settings& s) {
       return Set(s.fail_alloc, FailRules::Parse(value));
     }},
};

std::string UnknownName(std::string_view name) {
  const std::string typed = Lower(name.substr(0, 64));
  const auto distance = [&](const Setting& setting) {
    const std::string known = Lower(setting.name);
    const size_t edits = EditDistance(typed, known);
    // GPUGUARD_LOG_DIR and GPUGUARD_VERBOSE are far from what was meant, but share a word with it.
    const std::string word = known.substr(known.rfind('_') + 1, 5);
    return setting.name != "GPUGUARD" && Contains(typed, word) ? std::min<size_t>(edits, 2) : edits;
  };
  const Setting& nearest = *std::ranges::min_element(kSettings, {}, distance);
  return Cat(Shorten(name, 64), " is not a setting, and is ignored; ",
             distance(nearest) <= 3 ? Cat("did you mean ", nearest.name, '?')
                                    : "gpuguard --help lists the settings");
}

}  // namespace

std::span<const Setting> AllSettings() { return kSettings; }

const Setting* FindSetting(std::string_view name) {
  const auto* setting = std::ranges::find(kSettings, name, &Setting::name);
  return setting != std::end(kSettings) ? setting : nullptr;
}

GPUGUARD_AT_START bool IsSwitchedOn(const char* const* environment) {
  for (auto entry = environment; entry != nullptr && *entry != nullptr; ++entry) {
    if (std::string_view(*entry).starts_with("GPUGUARD=")) return ReadSettings(environment).enabled;
  }
  return true;
}

Settings ReadSettings(const char* const* environment) {
  Settings settings;
  for (const Setting& setting : kSettings) {
    if (!setting.fallback.empty()) setting.apply(setting.fallback, settings);
  }
  bool sets_markers = false;
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    const std::string_view entry = *environment;
    const std::string_view name = entry.substr(0, entry.find('='));
    if (name == entry || !StartsWithAny(Lower(name.substr(0, 9)), {"gpuguard", "gpu_guard"}))
      continue;
    const std::string_view value = Unquoted(entry.substr(name.size() + 1));
    const Setting* setting = FindSetting(name);
    if (name == "GPUGUARD_MARKERS" && !value.empty()) sets_markers = true;
    if (setting == nullptr) {
      settings.warnings.push_back(UnknownName(name));
    } else if (!value.empty() && !setting->apply(value, settings)) {
      settings.warnings.push_back(
          Cat(name, '=', Shorten(value, 64), " is not valid: use ", setting->values,
              setting->fallback.empty() ? "; it stays off" : "; using ", setting->fallback));
    }
  }
  if (settings.graph_markers && settings.markers.empty()) settings.markers = *Selector::Parse("1");
  if (settings.fence.on) settings.checks.fence = true;
  // A fence tells the block. Markers tell the kernel, and make nothing wait.
  if (settings.checks.fence && !sets_markers) settings.markers = *Selector::Parse("1");
  return settings;
}

}  // namespace gpuguard
