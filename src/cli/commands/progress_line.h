#pragma once

#include <cstdint>
#include <string_view>

namespace gpuguard::cli {

// Counts logs on one line of stderr, if that is a terminal and there are enough of them to wait
// for. Nothing else may be printed until it is cleared.
class ProgressLine {
 public:
  ProgressLine(std::string_view verb, size_t total);
  ~ProgressLine() { Clear(); }
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;

  // Before each log.
  void Step();
  static void Clear();

 private:
  std::string_view verb_;
  size_t total_;
  bool wanted_;
  size_t steps_ = 0;
  uint64_t shown_ns_ = 0;
  static inline size_t width_ = 0;
};

}  // namespace gpuguard::cli
