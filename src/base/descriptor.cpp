#include "base/descriptor.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "base/clock.h"

namespace gpuguard {
namespace {

constexpr std::array kWriteSignals = {SIGPIPE, SIGXFSZ};

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

QuietWrites::QuietWrites() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : kWriteSignals) sigaddset(&signals, signal);
  // While this is blocked, a background job's write goes through instead of stopping it.
  sigaddset(&signals, SIGTTOU);
  pthread_sigmask(SIG_BLOCK, &signals, &mask_before_);
  sigpending(&pending_before_);
}

QuietWrites::~QuietWrites() {
  for (const int signal : kWriteSignals) {
    if (sigismember(&pending_before_, signal) != 0) continue;
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, signal);
    siginfo_t info{};
    const timespec at_once{};
    // The kernel names this process as the sender of what a write raises. Any other is the host's.
    if (sigtimedwait(&one, &info, &at_once) > 0 && info.si_pid != getpid()) kill(getpid(), signal);
  }
  pthread_sigmask(SIG_SETMASK, &mask_before_, nullptr);
}

int WriteAll(int descriptor, std::string_view bytes) {
  constexpr uint64_t kPatienceNs = 1'000'000'000;
  const QuietWrites quiet;
  for (Deadline deadline(kPatienceNs); !bytes.empty();) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written > 0) {
      bytes.remove_prefix(written);
      deadline = Deadline(kPatienceNs);
    } else if (written < 0 && errno == EAGAIN) {
      if (!deadline.Pause()) return EAGAIN;
    } else if (written == 0 || errno != EINTR) {
      return written == 0 ? EIO : errno;
    }
  }
  return 0;
}

std::string ReadStart(const std::string& path, size_t limit) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  std::string content;
  while (file && content.size() < limit) {
    const size_t before = content.size();
    content.resize(std::min(limit, before + 65536));
    const ssize_t got = read(file.get(), content.data() + before, content.size() - before);
    content.resize(before + std::max<ssize_t>(got, 0));
    if (got == 0 || (got < 0 && errno != EINTR)) break;
  }
  return content;
}

std::string ErrorText(int error) {
  std::array<char, 128> buffer{};
  return strerror_r(error, buffer.data(), buffer.size());
}

}  // namespace gpuguard
