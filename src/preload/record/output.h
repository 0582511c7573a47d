#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <string_view>

#include "base/settings.h"

namespace gpuguard::preload {

// Every line of text that the preload prints. Thread-safe.
class Output {
 public:
  explicit Output(const Settings& settings);
  ~Output();

  // Whole lines that are printable already; they are written in one piece.
  void Verdict(std::string_view lines);
  void Warn(std::string_view text);
  void Info(std::string_view text);
  void Debug(std::string_view text);

  // `target` is as in Settings.
  void SetTrace(const std::string& target);
  bool tracing() const { return tracing_.load(std::memory_order_relaxed); }
  void Trace(std::string_view line);

 private:
  struct Loggers;
  std::unique_ptr<Loggers> loggers_;
  std::atomic<bool> tracing_ = false;
};

}  // namespace gpuguard::preload
