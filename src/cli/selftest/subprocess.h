#pragma once

#include <array>
#include <csignal>
#include <cstdint>
#include <string>
#include <vector>

namespace gpuguard::selftest {

struct Command {
  std::vector<std::string> arguments;  // The first is the program's path.
  std::vector<std::string> environment;
  // The files that its stdout and stderr are added to.
  std::string output;
  std::string errors;
  uint64_t limit_ns;
  int board = -1;  // It gets this descriptor as kBoardDescriptor.
};

struct Exit {
  enum Kind { kStatus, kSignal, kTimedOut, kUnkillable } kind;
  int number = 0;
};

struct Interrupted {
  int signal;
};

// While one lives, a signal that would end the process makes RunCommand end its child and throw
// Interrupted, so that nothing is left behind.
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

Exit RunCommand(const Command& command);

}  // namespace gpuguard::selftest
