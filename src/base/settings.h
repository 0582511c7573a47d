#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/check_settings.h"
#include "base/selector.h"

namespace gpuguard {

inline constexpr uint64_t kMinLogSize = uint64_t{256} << 10;
inline constexpr uint64_t kMaxLogSize = uint64_t{4} << 30;

enum class Verbosity { kQuiet, kWarn, kInfo, kDebug };
enum class OutputFormat { kText, kJson };
enum class OomMode { kAuto, kThrow, kReturn };
enum class HipFault { kAbort, kError };

struct ExitOn {
  bool fault = false;
  bool hang = false;
};

struct Settings {
  bool enabled = true;
  std::string dir;
  uint64_t log_size = 0;
  uint64_t keep_bytes = UINT64_MAX;
  std::string trace;  // Empty, "stderr", "stdout" or a path.
  Verbosity verbosity = Verbosity::kWarn;
  OomMode oom = OomMode::kAuto;
  HipFault hip_fault = HipFault::kAbort;
  OutputFormat format = OutputFormat::kText;
  Selector sync;
  uint64_t sync_timeout_ns = 0;
  uint64_t hang_ns = 0;
  ExitOn exit_on;
  Selector markers;
  bool graph_markers = false;
  bool coredump = false;
  CheckList checks;
  FenceRules fence;
  FailRules fail_alloc;

  // One for each variable that was mistyped or has a bad value.
  std::vector<std::string> warnings;
};

inline bool IsTraceFile(std::string_view trace) {
  return !trace.empty() && trace != "stderr" && trace != "stdout";
}

struct Setting {
  std::string_view name;
  std::string_view values;
  std::string_view fallback;  // Empty if the default is to do nothing.
  std::string_view meaning;
  bool (*apply)(std::string_view value, Settings& settings);
  bool live = false;  // `gpuguard set` can change it.
};

std::span<const Setting> AllSettings();
// By its variable's name; null if there is none.
const Setting* FindSetting(std::string_view name);

// `environment` is a list of NAME=value that ends in null.
Settings ReadSettings(const char* const* environment);
// Settings::enabled alone, without the cost of reading the other variables.
bool IsSwitchedOn(const char* const* environment);

}  // namespace gpuguard
