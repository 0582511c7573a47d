#include "cli/subprocess.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>

#include "base/descriptor.h"
#include "base/text.h"

namespace gpuguard::cli {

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

void Exec(std::vector<std::string> command) {
  std::vector<char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(), [](std::string& word) { return word.data(); });
  execvp(arguments[0], arguments.data());
  const int error = errno;
  std::string why = ErrorText(error);
  if (error == ENOENT) {
    why = FindProgram(command[0]).empty() ? "command not found" : "its interpreter is missing";
  }
  WriteAll(STDERR_FILENO,
           Cat("gpuguard: cannot run ", Printable(ShellQuote(command[0])), ": ", why, '\n'));
  _exit(error == ENOENT ? 127 : 126);
}

Captured Capture(const std::vector<std::string>& command, std::vector<std::string> variables) {
  constexpr size_t kMostOutput = 1 << 20;
  const Descriptor out(memfd_create("out", MFD_CLOEXEC));
  const Descriptor err(memfd_create("err", MFD_CLOEXEC));
  // An inherited SIG_IGN would take the status away.
  signal(SIGCHLD, SIG_DFL);
  const pid_t child = out && err ? fork() : -1;
  if (child < 0) throw std::runtime_error(Cat("cannot start a process: ", ErrorText(errno)));
  if (child == 0) {
    dup2(out.get(), STDOUT_FILENO);
    dup2(err.get(), STDERR_FILENO);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    for (std::string& variable : variables) putenv(variable.data());
    alarm(60);
    Exec(command);
  }
  int status = -1;
  waitpid(child, &status, 0);
  const auto text = [](const Descriptor& file) {
    return ReadStart(Cat("/proc/self/fd/", file.get()), kMostOutput);
  };
  return {status == 0, text(out), text(err)};
}

}  // namespace gpuguard::cli
