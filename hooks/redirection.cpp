// The hooks that tell a redirection of stderr or stdout from a file that merely got its number.

#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "base/standard_error.h"
#include "hooks/next.h"

namespace gpuguard::hooks {
namespace {

using Reopen = FILE*(const char*, const char*, FILE*);
constinit Next<int(int, int)> next_dup2{"dup2"};
constinit Next<int(int, int, int)> next_dup3{"dup3"};
constinit Next<Reopen> next_freopen{"freopen"};
constinit Next<Reopen> next_freopen64{"freopen64"};

[[gnu::constructor]] void FindRedirectorsEarly() {
  FindEarly(next_dup2, next_dup3, next_freopen, next_freopen64);
}

int Noted(int descriptor) noexcept {
  const int saved_errno = errno;
  if (descriptor == STDERR_FILENO) NoteStderrRedirected();
  if (descriptor == STDOUT_FILENO) NoteStdoutRedirected();
  errno = saved_errno;
  return descriptor;
}

FILE* Noted(FILE* stream) noexcept {
  if (stream != nullptr) Noted(fileno_unlocked(stream));
  return stream;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] int dup2(int from, int to) noexcept {
  return Noted(next_dup2.Get()(from, to));
}

extern "C" [[gnu::visibility("default")]] int dup3(int from, int to, int flags) noexcept {
  return Noted(next_dup3.Get()(from, to, flags));
}

// Named by asm labels: with 64-bit offsets, <cstdio> redirects freopen to freopen64.
[[gnu::visibility("default")]] Reopen Freopen asm("freopen");
[[gnu::visibility("default")]] Reopen Freopen64 asm("freopen64");

FILE* Freopen(const char* path, const char* mode, FILE* stream) {
  return Noted(next_freopen.Get()(path, mode, stream));
}

FILE* Freopen64(const char* path, const char* mode, FILE* stream) {
  return Noted(next_freopen64.Get()(path, mode, stream));
}

}  // namespace gpuguard::hooks
