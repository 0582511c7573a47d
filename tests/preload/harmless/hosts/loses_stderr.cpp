// Usage: loses_stderr closed|broken|reused[-inheritable|-after-vfork]|dup2|dup3|freopen|cloexec
#include <fcntl.h>
#include <sys/mman.h>

#include <csignal>

#include "gpu_work.h"

namespace {

// Not at number 2, even if that is free.
int NewFile() {
  const int low = memfd_create("file", 0);
  const int file = fcntl(low, F_DUPFD, 10);
  close(low);
  return file;
}

void Redirect(const char* how) {
  const int file = NewFile();
  if (Is(how, "dup2")) dup2(file, STDERR_FILENO);
  if (Is(how, "dup3")) dup3(file, STDERR_FILENO, O_CLOEXEC);
  if (Is(how, "cloexec")) fcntl(STDERR_FILENO, F_SETFD, FD_CLOEXEC);
  if (Is(how, "freopen")) {
    stderr = freopen(("/proc/self/fd/" + std::to_string(file)).c_str(), "w", stderr);
  }
  close(file);
}

// The file is the stderr of a child, but not of this process.
void ReuseAfterVfork() {
  const int file = NewFile();
  // NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
  if (vfork() == 0) _exit(dup2(file, STDERR_FILENO));
  // NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
  close(STDERR_FILENO);
  fcntl(file, F_DUPFD, 0);
}

}  // namespace

int main(int, char** argv) {
  signal(SIGPIPE, SIG_DFL);
  const std::string how = argv[1];
  int ends[2];
  if (how == "broken" && pipe(ends) == 0) {
    close(ends[0]);
    dup2(ends[1], STDERR_FILENO);
  } else if (how == "reused-after-vfork") {
    ReuseAfterVfork();
  } else if (how == "closed" || how.starts_with("reused")) {
    close(STDERR_FILENO);
    if (how != "closed") memfd_create("data", how == "reused" ? MFD_CLOEXEC : 0);
  } else {
    Redirect(argv[1]);
  }
  WorkAndFail();
  puts(lseek(STDERR_FILENO, 0, SEEK_END) > 0 ? "written to" : "untouched");
}
