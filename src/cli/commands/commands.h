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
  std::optional<std::string> output;  // For a trace, or for the report as a page.
};

int Report(const Options& options);
int Events(const Options& options);
int Export(const Options& options);
int Memory(const Options& options);
int List(const Options& options);

}  // namespace gpuguard::cli
