#include "base/standard_error.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <climits>

#include "base/at_start.h"
#include "base/clock.h"
#include "base/descriptor.h"
#include "base/forks.h"

namespace gpuguard {
namespace {

constexpr uint64_t kWritePatienceNs = 1'000'000'000;
constexpr uint64_t kClosed = 0;
constexpr uint64_t kUnnoted = 1;

constinit std::atomic<uint64_t> first_stderr = kUnnoted;
constinit std::atomic<uint64_t> redirected_stderr = kClosed;
constinit std::atomic<uint64_t> known_stdout = kUnnoted;
constinit std::atomic<bool> stalled = false;

// In one word, since a signal handler may redirect stderr.
uint64_t IdentityOf(int descriptor) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0) return kClosed;
  return (status.st_dev * 0x9e3779b97f4a7c15 + status.st_ino) << 2 | 2;
}

// The host's next write would get SIGXFSZ if ours had used up what the limit allows.
bool LeavesRoomInFile(const struct stat& file, size_t size) {
  constexpr rlim_t kReserve = 64 << 10;
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0) return true;
  const off_t end = std::max(file.st_size, lseek(STDERR_FILENO, 0, SEEK_CUR));
  return end + size <= limit.rlim_cur - std::min(limit.rlim_cur / 2, kReserve);
}

// Likewise it would block if ours had filled a pipe that nobody reads yet. So the second half of a
// pipe is used only once its reader has been seen to take something.
bool AwaitRoomInPipe(size_t size, const Deadline& deadline) {
  const int64_t half = fcntl(STDERR_FILENO, F_GETPIPE_SZ) / 2;
  for (int held = 0, before = 0; ioctl(STDERR_FILENO, FIONREAD, &held) == 0; before = held) {
    if (held == 0 || held < before || held + static_cast<int64_t>(size) <= half) break;
    if (!deadline.Pause()) return false;
  }
  return true;
}

// Opening the master side of a pseudo-terminal again would make another terminal.
bool CanOpenAgain(const struct stat& file) {
  int number = 0;
  return (fcntl(STDERR_FILENO, F_GETFL) & O_ACCMODE) != O_RDONLY &&
         (S_ISFIFO(file.st_mode) ||
          (isatty(STDERR_FILENO) != 0 && ioctl(STDERR_FILENO, TIOCGPTN, &number) != 0));
}

// As write, but EAGAIN in place of a wait. O_NONBLOCK on stderr itself would reach the host too.
ssize_t WriteWithoutWaiting(const struct stat& file, std::string_view text) {
  if (S_ISREG(file.st_mode)) return write(STDERR_FILENO, text.data(), text.size());
  if (S_ISSOCK(file.st_mode)) {
    return send(STDERR_FILENO, text.data(), text.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  }
  if (CanOpenAgain(file)) {
    // A child that inherited this copy would keep the reader waiting for the end.
    const ForkDelay delay;
    const Descriptor copy(
        open("/proc/thread-self/fd/2", O_WRONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY));
    if (copy) return write(copy.get(), text.data(), text.size());
  }
  // It cannot be reopened (another user's, no /proc, no spare descriptor). poll promises room
  // for one small write.
  pollfd room{STDERR_FILENO, POLLOUT, 0};
  if (poll(&room, 1, 0) <= 0) {
    errno = EAGAIN;
    return -1;
  }
  const size_t piece = S_ISFIFO(file.st_mode) ? PIPE_BUF : 64;
  return write(STDERR_FILENO, text.data(), std::min(text.size(), piece));
}

// False if the time ran out.
bool WriteBefore(const Deadline& deadline, const struct stat& file, std::string_view text) {
  if (S_ISFIFO(file.st_mode) && !AwaitRoomInPipe(text.size(), deadline)) return false;
  while (!text.empty()) {
    const QuietWrites quiet;
    if (const ssize_t written = WriteWithoutWaiting(file, text); written > 0) {
      text.remove_prefix(written);
    } else if (written == 0 || (errno != EAGAIN && errno != EINTR)) {
      break;
    } else if (!deadline.Pause()) {
      return false;
    }
  }
  return true;
}

}  // namespace

GPUGUARD_AT_START void NoteFirstStderr() noexcept {
  if (first_stderr == kUnnoted) first_stderr = IdentityOf(STDERR_FILENO);
  if (known_stdout == kUnnoted) known_stdout = IdentityOf(STDOUT_FILENO);
}

void NoteStderrRedirected() noexcept {
  // A child of vfork has descriptors of its own, but its parent's memory.
  if (MemoryOwner() == getpid()) redirected_stderr = IdentityOf(STDERR_FILENO);
}

bool HasStderr() noexcept {
  // Another library's constructor can make calls before ours has run.
  NoteFirstStderr();
  const uint64_t file = IdentityOf(STDERR_FILENO);
  return file != kClosed &&
         (file == first_stderr || file == redirected_stderr || file == IdentityOf(STDOUT_FILENO));
}

void NoteStdoutRedirected() noexcept {
  if (MemoryOwner() == getpid()) known_stdout = IdentityOf(STDOUT_FILENO);
}

bool HasStdout() noexcept {
  NoteFirstStderr();
  const uint64_t file = IdentityOf(STDOUT_FILENO);
  return file != kClosed && file == known_stdout;
}

void WriteToStderr(std::string_view text) noexcept {
  struct stat file {};
  if (!HasStderr() || fstat(STDERR_FILENO, &file) != 0) return;
  if (S_ISREG(file.st_mode) && !LeavesRoomInFile(file, text.size())) return;
  stalled = !WriteBefore(Deadline(stalled ? 0 : kWritePatienceNs), file, text);
}

}  // namespace gpuguard
