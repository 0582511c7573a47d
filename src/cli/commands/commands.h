#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace gpuguard::cli {

inline constexpr int kAllWell = 0;
inline constexpr int kFailureFound = 1;
inline constexpr int kCouldNotRun = 2;

// As they were typed.
struct Filters {
  std::vector<std::string> kinds;
  std::vector<std::string> kernels;
  std::vector<std::string> threads;
  std::vector<std::string> streams;
  bool errors = false;
};

struct Options {
  std::vector<std::string> paths;
  bool json = false;
  bool all = false;
  uint64_t run = 0;
  std::optional<std::string> run_of;
  uint64_t last = UINT64_MAX;
  Filters filters;
  std::optional<std::string> output;  // For a trace, or for a page.
};

struct SetOptions {
  std::optional<std::string> job;
  std::vector<std::string> words;  // Without a job, the first says whose settings.
};

// As they were typed.
struct SelftestOptions {
  bool yes = false;
  bool json = false;
  std::string vendor;
  std::string device = "0";
  std::string timeout = "60s";
  std::string cudart;
  std::vector<std::string> only;
};

int Report(const Options& options);
int Events(const Options& options);
int Export(const Options& options);
int Memory(const Options& options);
int List(const Options& options);
int Triage(const Options& options);
int Set(const SetOptions& options);
int Doctor(const std::optional<std::string>& program_name);
int Selftest(const SelftestOptions& options);

}  // namespace gpuguard::cli
