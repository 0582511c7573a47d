#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace gpuguard::cli {

inline constexpr int kAllWell = 0;
inline constexpr int kFailureFound = 1;
inline constexpr int kCouldNotRun = 2;

struct Options {
  std::vector<std::string> paths;
  bool json = false;
  bool all = false;
  uint64_t run = 0;
  uint64_t last = UINT64_MAX;
};

int Report(const Options& options);
int Events(const Options& options);
int Memory(const Options& options);
int List(const Options& options);

}  // namespace gpuguard::cli
