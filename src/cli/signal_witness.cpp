#include "cli/signal_witness.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <utility>

#include "support/clock.h"
#include "support/descriptor.h"
#include "support/text.h"

namespace gpuguard::cli {

void SignalWitness::Start() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
  const Descriptor read_end(ends[0]);
  input_ = ends[1];
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, read_end.get(), STDIN_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  std::string name = "cat";
  const std::array<char*, 2> words = {name.data(), nullptr};
  if (posix_spawn(&pid_, "/bin/cat", &actions, nullptr, words.data(), &words.back()) != 0) pid_ = 0;
  posix_spawn_file_actions_destroy(&actions);
}

void SignalWitness::Stop() {
  if (input_ >= 0) close(std::exchange(input_, -1));
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  waitpid(std::exchange(pid_, 0), nullptr, 0);
}

uint64_t SignalWitness::Pending() const {
  constexpr std::string_view kField = "\nShdPnd:";
  const std::string status = ReadStart(Cat("/proc/", pid_, "/status"), 65536);
  const size_t at = status.find(kField);
  return at == std::string::npos ? 0 : strtoull(&status[at + kField.size()], nullptr, 16);
}

bool SignalWitness::AlsoGot(int signal) {
  // A cgroup's processes are signalled one by one.
  constexpr uint64_t kPatienceNs = 50'000'000;
  const uint64_t bit = uint64_t{1} << (signal - 1);
  for (const Deadline deadline(kPatienceNs); pid_ != 0 && (seen_ & bit) == 0;) {
    if (const uint64_t pending = Pending(); pending != 0) {
      // A pending signal cannot be cleared from outside.
      seen_ |= pending;
      Stop();
      Start();
    } else if (!deadline.Pause()) {
      break;
    }
  }
  return (std::exchange(seen_, seen_ & ~bit) & bit) != 0;
}

void SignalWitness::NoteReaped(pid_t pid) {
  if (pid == pid_) pid_ = 0;
}

}  // namespace gpuguard::cli
