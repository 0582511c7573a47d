#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "log/reader.h"

namespace gpuguard::cli {

inline std::string_view StateOf(const log::Snapshot& log) {
  return log.running ? "running" : log.header.exited != 0 ? "exited" : "vanished";
}

// The log files that a command was asked for, oldest first.
class Logs {
 public:
  // Files stand for themselves, folders for all their logs, and nothing for the newest run.
  explicit Logs(const std::vector<std::string>& paths);

  // One log is in memory at a time. One that cannot be read is named on stderr and skipped.
  template <class Visit>
  void ForEach(Visit visit) {
    for (const std::string& file : files_) {
      try {
        visit(log::ReadFile(file));
      } catch (const log::ReadError& error) {
        Complain(file, error.what());
      }
    }
  }

  const std::vector<std::string>& files() const { return files_; }
  size_t size() const { return files_.size(); }
  bool had_errors() const { return had_errors_; }

 private:
  void Complain(const std::string& path, std::string_view problem);
  std::vector<std::string> InFolder(const std::string& folder);

  std::vector<std::string> files_;
  bool had_errors_ = false;
};

}  // namespace gpuguard::cli
