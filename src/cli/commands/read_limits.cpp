#include "cli/commands/read_limits.h"

#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstring>

#include "base/descriptor.h"
#include "base/text.h"
#include "cli/commands/commands.h"

namespace gpuguard::cli {
namespace {

constexpr char kWayOut[] = "; if it is from someone you trust, --trust lifts this limit";

std::atomic<const char*> on_bus_error;
std::atomic<const char*> on_timer;

void GiveUp(int signal) {
  const char* line = signal == SIGBUS ? on_bus_error : on_timer;
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line, strlen(line));
  _exit(kCouldNotRun);
}

void SetTimer(uint64_t seconds) {
  const itimerval timer{{}, {static_cast<time_t>(seconds), 0}};
  setitimer(ITIMER_PROF, &timer, nullptr);
}

// What RLIMIT_DATA counts, which leaves out the mappings of logs and binaries.
uint64_t DataInUse() {
  constexpr std::string_view kField = "VmData:";
  const std::string status = ReadStart("/proc/self/status", 16384);
  const size_t at = status.find(kField);
  return at == std::string::npos ? 0 : strtoull(&status[at + kField.size()], nullptr, 10) << 10;
}

}  // namespace

ReadLimits::Caps ReadLimits::CapsFor(size_t calls) {
  return {(uint64_t{2} << 30) + calls * 4096, 30 + calls / 200};
}

ReadLimits::ReadLimits(const std::string& path)
    : prefix_(Cat("gpuguard: ", Printable(path), ": ")),
      shrunk_(Cat(prefix_, "the file shrank or became unreadable while it was being read\n")) {
  getrlimit(RLIMIT_DATA, &before_);
  on_bus_error = shrunk_.c_str();
  signal(SIGBUS, GiveUp);
}

ReadLimits::~ReadLimits() {
  SetTimer(0);
  signal(SIGBUS, SIG_DFL);
  setrlimit(RLIMIT_DATA, &before_);
}

void ReadLimits::Allow(const Caps& caps) {
  SetTimer(0);
  too_slow_ = Cat(prefix_, "it needs more than ", caps.seconds, " s of CPU time", kWayOut, '\n');
  on_timer = too_slow_.c_str();
  signal(SIGPROF, GiveUp);
  SetTimer(caps.seconds);

  const rlimit limit{std::min(before_.rlim_cur, DataInUse() + caps.bytes), before_.rlim_max};
  bytes_ = limit.rlim_cur < before_.rlim_cur ? caps.bytes : 0;
  setrlimit(RLIMIT_DATA, &limit);
}

std::string ReadLimits::OutOfMemory() const {
  if (bytes_ == 0) return "there is not enough memory to read it";
  return Cat("it needs more than ", HumanBytes(bytes_), " of memory", kWayOut);
}

}  // namespace gpuguard::cli
