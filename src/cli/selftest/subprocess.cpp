#include "cli/selftest/subprocess.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <optional>
#include <system_error>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/text.h"
#include "cli/selftest/child.h"

namespace gpuguard::selftest {
namespace {

// A driver can take long to give up a context that has faulted.
constexpr uint64_t kDyingNs = 20'000'000'000;
constexpr int kCouldNotStart = 127;
constexpr int kAdding = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC;

volatile sig_atomic_t interruption = 0;

std::vector<char*> Pointers(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

// dup2 alone would leave close-on-exec set if the numbers were the same.
bool MoveTo(int descriptor, int number) {
  return dup2(descriptor, number) == number && fcntl(number, F_SETFD, 0) == 0;
}

[[noreturn]] void Become(const Command& command, pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // ROCm would write a core file of the GPU for each fault.
  const rlimit none{0, 0};
  setrlimit(RLIMIT_CORE, &none);
  // First, since the board has a low number if the command was started with one of those closed.
  const bool has_board = command.board < 0 || MoveTo(command.board, kBoardDescriptor);
  if (getppid() == parent && has_board &&
      MoveTo(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) &&
      MoveTo(open(command.output.c_str(), kAdding, 0600), STDOUT_FILENO) &&
      MoveTo(open(command.errors.c_str(), kAdding, 0600), STDERR_FILENO)) {
    execve(command.arguments[0].c_str(), Pointers(command.arguments).data(),
           Pointers(command.environment).data());
    WriteAll(STDERR_FILENO, Cat(command.arguments[0], ": ", ErrorText(errno), '\n'));
  }
  _exit(kCouldNotStart);
}

std::optional<int> Await(pid_t child, uint64_t limit_ns, bool interruptible) {
  for (const Deadline deadline(limit_ns);;) {
    if (int status = 0; waitpid(child, &status, WNOHANG) == child) return status;
    if ((interruptible && interruption != 0) || !deadline.Pause()) return std::nullopt;
  }
}

}  // namespace

Interruptions::Interruptions() {
  // If it is ignored, children vanish without a status.
  signal(SIGCHLD, SIG_DFL);
  for (size_t i = 0; i < kSignals.size(); ++i) {
    before_[i] = signal(kSignals[i], [](int number) { interruption = number; });
    if (before_[i] == SIG_IGN) signal(kSignals[i], SIG_IGN);
  }
}

Interruptions::~Interruptions() {
  for (size_t i = 0; i < kSignals.size(); ++i) signal(kSignals[i], before_[i]);
}

Exit RunCommand(const Command& command) {
  if (interruption != 0) throw Interrupted{interruption};
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start a process");
  if (child == 0) Become(command, parent);

  Exit exit{Exit::kTimedOut};
  if (const auto status = Await(child, command.limit_ns, true)) {
    exit = WIFSIGNALED(*status) ? Exit{Exit::kSignal, WTERMSIG(*status)}
                                : Exit{Exit::kStatus, WEXITSTATUS(*status)};
  } else {
    kill(child, SIGKILL);
    if (!Await(child, kDyingNs, false)) exit = {Exit::kUnkillable, child};
  }
  if (interruption != 0) throw Interrupted{interruption};
  return exit;
}

}  // namespace gpuguard::selftest
