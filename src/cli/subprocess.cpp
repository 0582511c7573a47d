#include "cli/subprocess.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <system_error>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/text.h"

namespace gpuguard::cli {
namespace {

constexpr size_t kMostOutput = 64 << 20;
// A driver can take long to give up a context that has faulted.
constexpr uint64_t kDyingNs = 20'000'000'000;

volatile sig_atomic_t interruption = 0;

// Gives them the numbers from 0 up, by way of copies, since they may have those numbers now.
void Renumber(std::array<int, kSharedDescriptor + 1> descriptors) {
  for (int& one : descriptors) one = fcntl(one, F_DUPFD_CLOEXEC, kSharedDescriptor + 1);
  for (int number = 0; const int one : descriptors) dup2(one, number++);
}

std::optional<int> Await(pid_t child, uint64_t limit_ns, bool interruptible) {
  for (const Deadline deadline(limit_ns);;) {
    if (int status = 0; waitpid(child, &status, WNOHANG) == child) return status;
    if ((interruptible && interruption != 0) || !deadline.Pause()) return std::nullopt;
  }
}

[[noreturn]] void CannotStart() {
  throw std::system_error(errno, std::generic_category(), "cannot start a process");
}

}  // namespace

std::string FindProgram(const std::string& name) {
  std::error_code ignored;
  if (Contains(name, "/")) return std::filesystem::exists(name, ignored) ? name : "";
  const char* path = getenv("PATH");
  for (const std::string& folder : Words(path != nullptr ? path : "/bin:/usr/bin", ":")) {
    std::string file = Cat(folder, '/', name);
    if (std::filesystem::is_regular_file(file, ignored) && access(file.c_str(), X_OK) == 0) {
      return file;
    }
  }
  return {};
}

pid_t Fork(const std::function<void()>& body) {
  // An inherited SIG_IGN would take the child's status away. The child still inherits it.
  static const sighandler_t inherited = signal(SIGCHLD, SIG_DFL);
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) CannotStart();
  if (child != 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) raise(SIGKILL);
  signal(SIGCHLD, inherited);
  body();
  _exit(0);
}

void Exec(std::vector<std::string> command, std::vector<std::string> variables) {
  for (std::string& variable : variables) putenv(variable.data());
  std::vector<char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(), [](std::string& word) { return word.data(); });
  execvp(arguments[0], arguments.data());
  const int error = errno;
  std::string why = ErrorText(error);
  if (error == ENOENT) {
    why = FindProgram(command[0]).empty() ? "command not found" : "its interpreter is missing";
  }
  if (command[0].ends_with(".py")) why += "; put python before it";
  if (error == ENOENT && Contains(command[0], "=")) why += "; set variables before gpuguard";
  WriteAll(STDERR_FILENO,
           Cat("gpuguard: cannot run ", Printable(ShellQuote(command[0])), ": ", why, '\n'));
  _exit(error == ENOENT ? 127 : 126);
}

Exit RunCommand(const Command& command) {
  if (interruption != 0) throw Interrupted{interruption};
  const Descriptor out(memfd_create("out", MFD_CLOEXEC));
  const Descriptor err(memfd_create("err", MFD_CLOEXEC));
  if (!out || !err) CannotStart();
  const pid_t child = Fork([&] {
    // ROCm would write a core file of the GPU for each fault.
    const rlimit none{0, 0};
    setrlimit(RLIMIT_CORE, &none);
    signal(SIGCHLD, SIG_DFL);
    Renumber({open("/dev/null", O_RDONLY | O_CLOEXEC), out.get(),
              (command.merge_stderr ? out : err).get(), command.shared});
    Exec(command.words, command.variables);
  });

  Exit exit{Exit::kTimedOut};
  if (const auto status = Await(child, command.limit_ns, true)) {
    exit = WIFSIGNALED(*status) ? Exit{Exit::kSignal, WTERMSIG(*status)}
                                : Exit{Exit::kStatus, WEXITSTATUS(*status)};
  } else {
    kill(child, SIGKILL);
    if (!Await(child, kDyingNs, false)) exit = {Exit::kUnkillable, child};
  }
  if (interruption != 0) throw Interrupted{interruption};
  exit.out = ReadStart(Cat("/proc/self/fd/", out.get()), kMostOutput);
  exit.err = ReadStart(Cat("/proc/self/fd/", err.get()), kMostOutput);
  return exit;
}

Interruptions::Interruptions() {
  for (size_t i = 0; i < kSignals.size(); ++i) {
    before_[i] = signal(kSignals[i], [](int number) { interruption = number; });
    if (before_[i] == SIG_IGN) signal(kSignals[i], SIG_IGN);
  }
}

Interruptions::~Interruptions() {
  for (size_t i = 0; i < kSignals.size(); ++i) signal(kSignals[i], before_[i]);
}

}  // namespace gpuguard::cli
