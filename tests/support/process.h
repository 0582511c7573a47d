#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>
#include <string>
#include <thread>
#include <vector>

namespace gpuguard::test {

std::string SourcePath(const std::string& relative);
std::string BuildPath(const std::string& relative);
std::string ReadFile(const std::string& path);
void WriteFile(const std::string& path, const std::string& content);

template <class Condition>
bool Eventually(std::chrono::seconds limit, Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

// A fresh folder, removed with all that it holds.
class TempDir {
 public:
  TempDir();
  ~TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

using Command = std::vector<std::string>;
using Environment = std::map<std::string, std::string>;

struct Result {
  int status = 0;  // As a shell gives it: 128 plus the number of a fatal signal.
  bool timed_out = false;
  std::string out;
  std::string err;
};

// A child in a process group of its own. It gets our environment without LD_PRELOAD and GPUGUARD*,
// with BUILD_DIR naming this build, and then `environment`.
class Process {
 public:
  explicit Process(const Command& command, const Environment& environment = {});
  ~Process();

  pid_t pid() const { return pid_; }
  // False if `text` has not appeared on standard output in time.
  bool WaitForOutput(const std::string& text,
                     std::chrono::seconds limit = std::chrono::seconds(60)) const;
  bool WaitForError(const std::string& text) const;
  // Kills the group when the time is up.
  Result Wait(std::chrono::seconds limit = std::chrono::seconds(120));

 private:
  TempDir files_;
  pid_t pid_ = -1;
};

Result RunCommand(const Command& command, const Environment& environment = {},
                  std::chrono::seconds limit = std::chrono::seconds(120));

}  // namespace gpuguard::test
