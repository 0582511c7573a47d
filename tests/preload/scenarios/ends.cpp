// Usage: ends WAY   Leaves work in flight, and ends in that way.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "tests/sim/foreign_kernel.h"

namespace {

std::atomic<int> calls;
CUfunction faulty;

void* CallForEver(void* /*argument*/) {
  for (;; ++calls) {
    void* block = nullptr;
    cudaMalloc(&block, 256);
    cudaFree(block);
  }
}

void StartThread() {
  pthread_t thread;
  pthread_create(&thread, nullptr, CallForEver, nullptr);
  while (calls < 100) sched_yield();
}

// On a small stack, as a crash handler has.
void ExitOnAlarm(long microseconds) {
  constexpr size_t kPage = 4096;
  const size_t size = std::max<size_t>(getauxval(AT_MINSIGSTKSZ), kPage) + 2048;
  auto* memory = static_cast<char*>(
      mmap(nullptr, kPage + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(memory, kPage, PROT_NONE);
  const stack_t stack{memory + kPage, 0, size};
  sigaltstack(&stack, nullptr);
  struct sigaction action {};
  action.sa_handler = [](int) { _exit(3); };
  action.sa_flags = SA_ONSTACK;
  sigaction(SIGALRM, &action, nullptr);
  const itimerval time{{}, {0, microseconds}};
  setitimer(ITIMER_REAL, &time, nullptr);
}

// Streams are flushed after the log is closed. By then the volume is full.
ssize_t FillAndCall(void* /*cookie*/, const char* bytes, size_t size) {
  const int file = open(getenv("FILLER"), O_WRONLY | O_CREAT, 0600);
  static const std::array<char, 4096> block{};
  while (write(file, block.data(), block.size()) > 0) {
  }
  while (calls < 30'000) sched_yield();
  return write(STDOUT_FILENO, bytes, size);
}

// The runtime will have been unloaded, but the driver still works.
void LoadFaultyKernel() {
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  cuDevicePrimaryCtxRetain(&context, 0);
  cuModuleLoadData(&module, ".version 8.0\n.target sm_80\n");
  cuModuleGetFunction(&faulty, module, "faulty");
}

ssize_t Fault(void* /*cookie*/, const char* /*bytes*/, size_t size) {
  cuLaunchKernel(faulty, 1, 1, 1, 32, 1, 1, 0, nullptr, nullptr, nullptr);
  cuCtxSynchronize();
  return static_cast<ssize_t>(size);
}

void AtTheVeryEnd(cookie_write_function_t* function) {
  fputs("done\n", fopencookie(nullptr, "w", {nullptr, function, nullptr, nullptr}));
}

// The shell exits with 5 if it got its arguments and its environment.
void Exec(std::string_view way) {
  constexpr char kShell[] = "/bin/sh";
  constexpr char kScript[] = "exit $(($0 + $MORE))";
  const std::array<const char*, 5> words = {"sh", "-c", kScript, "2", nullptr};
  const std::array<const char*, 2> variables = {"MORE=3", nullptr};
  auto* const* argv = const_cast<char* const*>(words.data());
  auto* const* envp = const_cast<char* const*>(variables.data());
  if (way == "execve") execve(kShell, argv, envp);
  if (way == "execvpe") execvpe("sh", argv, envp);
  if (way == "execle") execle(kShell, "sh", "-c", kScript, "2", nullptr, envp);
  if (way == "fexecve") fexecve(open(kShell, O_RDONLY), argv, envp);
  if (way == "execveat") execveat(AT_FDCWD, kShell, argv, envp, 0);
  setenv("MORE", "3", 1);
  if (way == "execv") execv(kShell, argv);
  if (way == "execvp") execvp("sh", argv);
  if (way == "execl") execl(kShell, "sh", "-c", kScript, "2", nullptr);
  if (way == "execlp") execlp("sh", "sh", "-c", kScript, "2", nullptr);
}

void RunChild(const char* program) {
  // NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork): it is what is being tested.
  const pid_t child = vfork();
  if (child == 0) {
    execl(program, program, nullptr);
    _exit(127);
  }
  waitpid(child, nullptr, 0);
}

}  // namespace

int main(int /*count*/, char** arguments) {
  const std::string_view way = arguments[1];
  gpuguard::sim::ForeignKernel("last").Launch();
  if (way == "_exit") _exit(0);
  if (way == "_Exit") _Exit(3);
  if (way == "quick_exit") quick_exit(4);
  if (way == "amid-threads") {
    StartThread();
    _exit(0);
  }
  if (way == "amid-calls") {
    ExitOnAlarm(20'000);
    CallForEver(nullptr);
  }
  if (way == "gives-up") {
    ExitOnAlarm(300'000);
    cudaDeviceSynchronize();
  }
  if (way == "on-a-full-volume") {
    StartThread();
    AtTheVeryEnd(FillAndCall);
    return 0;
  }
  if (way == "faults-last") {
    cudaDeviceSynchronize();
    LoadFaultyKernel();
    AtTheVeryEnd(Fault);
    return 0;
  }
  if (way == "vfork") {
    RunChild("/bin/true");
    RunChild("/no/such/program");
  }
  if (way == "failed-exec" && (execl("/no/such/program", "", nullptr) != -1 || errno != ENOENT)) {
    return 1;
  }
  Exec(way);
  gpuguard::sim::ForeignKernel("afterwards").Launch();
  raise(SIGKILL);
}
