#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpuguard {

// GPUGUARD_CHECK.
struct CheckList {
  static std::optional<CheckList> Parse(std::string_view text);

  bool any() const { return args || redzones || poison; }

  bool args = false;
  bool redzones = false;
  bool poison = false;
};

// GPUGUARD_FAIL_ALLOC. An allocation fails if any rule chooses it.
struct FailRules {
  static std::optional<FailRules> Parse(std::string_view text);

  bool empty() const { return text.empty(); }

  std::string text;
  std::vector<std::pair<uint64_t, uint64_t>> nth;  // The first and the last, from 1.
  std::optional<uint64_t> over;
  std::optional<uint64_t> budget;
  std::vector<std::string> sites;
};

}  // namespace gpuguard
