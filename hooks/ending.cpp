// The hooks on the ways out of a process that run no exit handlers. Without them it would look as
// if it had been killed. glibc's own calls among these do not come by here, so each has a hook.

#include "preload/engine/ending.h"

#include <alloca.h>
#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdarg>
#include <cstdlib>

#include "base/dl_error.h"
#include "hooks/library.h"

namespace gpuguard::hooks {
namespace {

enum Function { kExit, kQuickExit, kExecve, kExecv, kExecvp, kExecvpe, kFexecve, kFunctions };
constexpr std::array<const char*, kFunctions> kNames = {"_exit",  "quick_exit", "execve", "execv",
                                                        "execvp", "execvpe",    "fexecve"};
constinit std::array<std::atomic<void*>, kFunctions> next_functions{};
constinit std::atomic<int> quick_status = 0;

void* Next(Function which) {
  if (next_functions[which] == nullptr) next_functions[which] = Lookup(RTLD_NEXT, kNames[which]);
  return next_functions[which];
}

// A look-up is not safe in a signal handler, or after a fork.
[[gnu::constructor]] void FindEndingsEarly() {
  const DlErrorKeeper keeper;
  for (int which = 0; which < kFunctions; ++which) Next(static_cast<Function>(which));
  // The first to be registered runs last.
  at_quick_exit([] { preload::BeforeImmediateExit(quick_status.load()); });
}

[[noreturn]] void Leave(Function which, int status) {
  reinterpret_cast<void (*)(int)>(Next(which))(status);
  __builtin_unreachable();
}

template <class... Arguments>
int Exec(Function which, Arguments... arguments) {
  auto* next = reinterpret_cast<int (*)(Arguments...)>(Next(which));
  preload::BeforeExec();
  const int result = next(arguments...);
  preload::AfterFailedExec();
  return result;
}

// For execl and its kin, whose arguments end at a null. For execve, the environment follows that.
int ExecList(Function which, const char* path, const char* first, va_list rest) {
  size_t count = 1;
  va_list counted;
  va_copy(counted, rest);
  for (const char* word = first; word != nullptr; word = va_arg(counted, const char*)) ++count;
  va_end(counted);
  auto* words = static_cast<const char**>(alloca(count * sizeof(char*)));
  words[0] = first;
  for (size_t i = 1; i < count; ++i) words[i] = va_arg(rest, const char*);
  auto* const* list = const_cast<char* const*>(words);
  return which == kExecve ? Exec(which, path, list, va_arg(rest, char* const*))
                          : Exec(which, path, list);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

void _exit(int status) {
  preload::BeforeImmediateExit(status);
  Leave(kExit, status);
}

void _Exit(int status) noexcept { _exit(status); }

void quick_exit(int status) noexcept {
  quick_status = status;
  Leave(kQuickExit, status);
}

int execve(const char* path, char* const* argv, char* const* envp) noexcept {
  return Exec(kExecve, path, argv, envp);
}

int execv(const char* path, char* const* argv) noexcept { return Exec(kExecv, path, argv); }

int execvp(const char* file, char* const* argv) noexcept { return Exec(kExecvp, file, argv); }

int execvpe(const char* file, char* const* argv, char* const* envp) noexcept {
  return Exec(kExecvpe, file, argv, envp);
}

int fexecve(int fd, char* const* argv, char* const* envp) noexcept {
  return Exec(kFexecve, fd, argv, envp);
}

// By system call, since glibc has it only from 2.34.
int execveat(int fd, const char* path, char* const* argv, char* const* envp, int flags) noexcept {
  preload::BeforeExec();
  const long result = syscall(SYS_execveat, fd, path, argv, envp, flags);
  preload::AfterFailedExec();
  return static_cast<int>(result);
}

#define LIST_HOOK(name, which)                                \
  int name(const char* path, const char* arg, ...) noexcept { \
    va_list rest;                                             \
    va_start(rest, arg);                                      \
    const int result = ExecList(which, path, arg, rest);      \
    va_end(rest);                                             \
    return result;                                            \
  }
LIST_HOOK(execl, kExecv)
LIST_HOOK(execle, kExecve)
LIST_HOOK(execlp, kExecvp)

}  // extern "C"
#pragma GCC visibility pop

}  // namespace gpuguard::hooks
