#pragma once

#include <sys/types.h>

#include <array>
#include <csignal>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

// Every child process of the command starts here.
namespace gpuguard::cli {

// The file that a shell would run for `name`, or an empty string.
std::string FindProgram(const std::string& name);

// Runs `body` in a child, which is killed if this process dies. Throws if there can be no child.
pid_t Fork(const std::function<void()>& body);

// Replaces this process, after putenv of each variable. If it cannot, it says why and exits as a
// shell would, with 126 or 127.
[[noreturn]] void Exec(std::vector<std::string> command, std::vector<std::string> variables = {});

inline constexpr int kSharedDescriptor = 3;

struct Command {
  std::vector<std::string> words;
  std::vector<std::string> variables = {};  // NAME=value sets one, and NAME alone removes it.
  uint64_t limit_ns = 60'000'000'000;
  bool merge_stderr = false;  // Into stdout.
  int shared = -1;            // The child gets this as kSharedDescriptor.
};

struct Exit {
  enum Kind { kStatus, kSignal, kTimedOut, kUnkillable } kind;
  int number = 0;  // The status, the signal, or the pid that would not die.
  std::string out = {};
  std::string err = {};

  bool succeeded() const { return kind == kStatus && number == 0; }
};

// Runs it to its end or its limit, with no input and no core file.
Exit RunCommand(const Command& command);

struct Interrupted {
  int signal;
};

// While one lives, a signal that would end the process makes RunCommand kill its child and throw
// Interrupted, so that destructors can clean up.
class Interruptions {
 public:
  Interruptions();
  ~Interruptions();
  Interruptions(const Interruptions&) = delete;
  Interruptions& operator=(const Interruptions&) = delete;

 private:
  static constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};

  std::array<void (*)(int), kSignals.size()> before_{};
};

}  // namespace gpuguard::cli
