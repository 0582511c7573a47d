#include "support/descriptor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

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
  pthread_sigmask(SIG_BLOCK, &signals, &mask_before_);
  sigpending(&pending_before_);
}

QuietWrites::~QuietWrites() {
  sigset_t ours;
  sigemptyset(&ours);
  for (const int signal : kWriteSignals) {
    if (sigismember(&pending_before_, signal) == 0) sigaddset(&ours, signal);
  }
  const timespec at_once{};
  while (sigtimedwait(&ours, nullptr, &at_once) > 0) {
  }
  pthread_sigmask(SIG_SETMASK, &mask_before_, nullptr);
}

int WriteAll(int descriptor, std::string_view bytes) {
  const QuietWrites quiet;
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written > 0) {
      bytes.remove_prefix(written);
    } else if (written < 0 && errno == EAGAIN) {
      pollfd wait{descriptor, POLLOUT, 0};
      if (poll(&wait, 1, 1000) == 0) return EAGAIN;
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
    if (got <= 0) break;
  }
  return content;
}

std::string ErrorText(int error) {
  std::array<char, 128> buffer{};
  return strerror_r(error, buffer.data(), buffer.size());
}

}  // namespace gpuguard
