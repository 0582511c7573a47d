// The hooks on the ways out of a process that run no exit handlers. Without them it would look as
// if it had been killed. glibc's own calls among these do not come by here, so each has a hook.

#include "preload/engine/ending.h"

#include <alloca.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdarg>
#include <cstdlib>

#include "hooks/next.h"

namespace gpuguard::hooks {
namespace {

using Words = char* const*;
constinit Next<void(int)> next_exit{"_exit"};
constinit Next<void(int)> next_quick_exit{"quick_exit"};
constinit Next<int(const char*, Words, Words)> next_execve{"execve"};
constinit Next<int(const char*, Words)> next_execv{"execv"};
constinit Next<int(const char*, Words)> next_execvp{"execvp"};
constinit Next<int(const char*, Words, Words)> next_execvpe{"execvpe"};
constinit Next<int(int, Words, Words)> next_fexecve{"fexecve"};
constinit std::atomic<int> quick_status = 0;

[[gnu::constructor]] void FindEndingsEarly() {
  FindEarly(next_exit, next_quick_exit, next_execve, next_execv, next_execvp, next_execvpe,
            next_fexecve);
  // The first to be registered runs last.
  at_quick_exit([] { preload::BeforeImmediateExit(quick_status.load()); });
}

template <class... Arguments>
int Exec(Next<int(Arguments...)>& next, Arguments... arguments) {
  preload::BeforeExec();
  const int result = next.Get()(arguments...);
  preload::AfterFailedExec();
  return result;
}

// For execl and its kin, whose arguments end at a null. For execve, the environment follows that.
template <class... Environment>
int ExecList(Next<int(const char*, Words, Environment...)>& next, const char* path,
             const char* first, va_list rest) {
  size_t count = 1;
  va_list counted;
  va_copy(counted, rest);
  for (const char* word = first; word != nullptr; word = va_arg(counted, const char*)) ++count;
  va_end(counted);
  auto* words = static_cast<const char**>(alloca(count * sizeof(char*)));
  words[0] = first;
  for (size_t i = 1; i < count; ++i) words[i] = va_arg(rest, const char*);
  if constexpr (sizeof...(Environment) == 0) {
    return Exec(next, path, const_cast<Words>(words));
  } else {
    return Exec(next, path, const_cast<Words>(words), va_arg(rest, Words));
  }
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

void _exit(int status) {
  preload::BeforeImmediateExit(status);
  next_exit.Get()(status);
  __builtin_unreachable();
}

void _Exit(int status) noexcept { _exit(status); }

void quick_exit(int status) noexcept {
  quick_status = status;
  next_quick_exit.Get()(status);
  __builtin_unreachable();
}

int execve(const char* path, char* const* argv, char* const* envp) noexcept {
  return Exec(next_execve, path, argv, envp);
}

int execv(const char* path, char* const* argv) noexcept { return Exec(next_execv, path, argv); }

int execvp(const char* file, char* const* argv) noexcept { return Exec(next_execvp, file, argv); }

int execvpe(const char* file, char* const* argv, char* const* envp) noexcept {
  return Exec(next_execvpe, file, argv, envp);
}

int fexecve(int fd, char* const* argv, char* const* envp) noexcept {
  return Exec(next_fexecve, fd, argv, envp);
}

// By system call, since glibc has it only from 2.34.
int execveat(int fd, const char* path, char* const* argv, char* const* envp, int flags) noexcept {
  preload::BeforeExec();
  const long result = syscall(SYS_execveat, fd, path, argv, envp, flags);
  preload::AfterFailedExec();
  return static_cast<int>(result);
}

#define LIST_HOOK(name, next)                                 \
  int name(const char* path, const char* arg, ...) noexcept { \
    va_list rest;                                             \
    va_start(rest, arg);                                      \
    const int result = ExecList(next, path, arg, rest);       \
    va_end(rest);                                             \
    return result;                                            \
  }
LIST_HOOK(execl, next_execv)
LIST_HOOK(execle, next_execve)
LIST_HOOK(execlp, next_execvp)

}  // extern "C"
#pragma GCC visibility pop

}  // namespace gpuguard::hooks
