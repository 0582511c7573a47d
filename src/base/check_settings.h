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

  bool any() const { return args || redzones || poison || fence; }
  // Whether padding behind blocks is watched.
  bool pads() const { return redzones || fence; }

  bool args = false;
  bool redzones = false;
  bool poison = false;
  bool fence = false;
  bool races = false;  // It changes no call, and so is not among any().
};

// GPUGUARD_FENCE. A block is fenced if its size fits, and its site is chosen and not skipped.
struct FenceRules {
  static std::optional<FenceRules> Parse(std::string_view text);

  bool on = false;
  uint64_t over = 0;
  uint64_t under = UINT64_MAX;
  std::vector<std::string> sites;  // With none, all are chosen.
  std::vector<std::string> skipped;
  uint64_t slack = 0;             // At least so much lies between a block and its fence.
  std::optional<uint64_t> extra;  // The most that fences may take of one GPU's memory.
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
