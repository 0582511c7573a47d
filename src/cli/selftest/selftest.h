#pragma once

#include <string>
#include <vector>

namespace gpuguard::cli {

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

int Selftest(const SelftestOptions& options);

}  // namespace gpuguard::cli
