#include "cli/run/signal_witness.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <utility>

#include "base/descriptor.h"
#include "base/text.h"

namespace gpuguard::cli {
namespace {

uint64_t PendingIn(pid_t pid) {
  constexpr std::string_view kField = "\nShdPnd:";
  const std::string status = ReadStart(Cat("/proc/", pid, "/status"), 65536);
  const size_t at = status.find(kField);
  return at == std::string::npos ? 0 : strtoull(&status[at + kField.size()], nullptr, 16);
}

}  // namespace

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

void SignalWitness::Stop(pid_t pid, int input) {
  if (input >= 0) close(input);
  if (pid == 0) return;
  kill(pid, SIGKILL);
  waitpid(pid, nullptr, 0);
}

uint64_t SignalWitness::Take() {
  if (pid_ == 0 || PendingIn(pid_) == 0) return 0;
  // A pending signal cannot be cleared from outside. The successor comes first, so that no signal
  // falls between the two.
  const pid_t old = std::exchange(pid_, 0);
  const int old_input = std::exchange(input_, -1);
  Start();
  const uint64_t pending = PendingIn(old);
  Stop(old, old_input);
  return pending;
}

void SignalWitness::NoteReaped(pid_t pid) {
  if (pid == pid_) pid_ = 0;
}

}  // namespace gpuguard::cli
