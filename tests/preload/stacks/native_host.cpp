// Captures native stacks in one awkward situation, named by the first argument. Each needs a fresh
// process, in which nothing is cached yet.
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <thread>
#include <vector>

#include "base/loader.h"
#include "preload/stacks/native.h"
#include "preload/stacks/python.h"

#define CHECK(condition) ((condition) ? void() : Fail(#condition, __LINE__))
#define RETURN_ADDRESS() reinterpret_cast<uintptr_t>(__builtin_return_address(0))

namespace gpuguard::stacks {
namespace {

using Callback = void (*)();

const char* plugins[2];
Callback while_loading = nullptr;

[[noreturn]] void Fail(const char* condition, int line) {
  std::fprintf(stderr, "line %d: %s\n", line, condition);
  _exit(1);
}

thread_local std::array<uintptr_t, 128> frames;
thread_local size_t frame_count;

__attribute__((noinline)) void Capture() {
  frame_count = CaptureNative(RETURN_ADDRESS(), frames);
  CHECK(frame_count >= 1 && frames[0] == RETURN_ADDRESS());
}

// Checks that `body` ends in a capture that reaches the caller of this function.
template <class Body>
__attribute__((noinline)) void CheckReaches(Body body) {
  frame_count = 0;
  body();
  CHECK(std::count(frames.begin(), frames.begin() + frame_count, RETURN_ADDRESS()) == 1);
}

void CheckCapture() { CheckReaches(Capture); }

__attribute__((noinline)) void Descend(int depth, uintptr_t* expected) {
  expected[depth] = RETURN_ADDRESS();
  depth == 0 ? Capture() : Descend(depth - 1, expected);
}

void Plain() {
  uintptr_t expected[201];
  Descend(10, expected);
  CHECK(frame_count > 12 && std::equal(expected, expected + 11, frames.begin() + 1));
  Descend(200, expected);
  CHECK(frame_count == frames.size() && std::equal(frames.begin() + 1, frames.end(), expected));
  CHECK(CaptureNative(42, frames) == 1 && frames[0] == 42);
}

void PendingDlError() {
  CHECK(dlopen("/absent.so", RTLD_NOW) == nullptr);
  CheckCapture();
  CHECK(PythonFingerprint() == 0 && ModuleAt(frames[0]));
  CHECK(dlerror() != nullptr);
}

char* Generate(const void* bytes, size_t size) {
  auto* code = static_cast<char*>(
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  std::memcpy(code, bytes, size);
  CHECK(mprotect(code, size, PROT_READ | PROT_EXEC) == 0);
  __builtin___clear_cache(code, code + size);
  return code;
}

void GeneratedCodeWithAFrame() {
#if defined(__x86_64__)
  // push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret
  constexpr uint8_t kCode[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
  char* code = Generate(kCode, sizeof(kCode));
  CheckReaches([code] { reinterpret_cast<void (*)(Callback)>(code)(Capture); });
#endif
}

// Calls Capture from code without unwind tables, which leaves `junk` in the frame pointer.
void CaptureFromGeneratedCode(uintptr_t junk) {
#if defined(__x86_64__)
  // push %rbp; mov %rsi, %rbp; call *%rdi; pop %rbp; ret
  constexpr uint8_t kCode[] = {0x55, 0x48, 0x89, 0xf5, 0xff, 0xd7, 0x5d, 0xc3};
#else
  // stp x29, x30, [sp, -16]!; mov x29, x1; blr x0; ldp x29, x30, [sp], 16; ret
  constexpr uint32_t kCode[] = {0xa9bf7bfd, 0xaa0103fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#endif
  static char* code = Generate(kCode, sizeof(kCode));
  reinterpret_cast<void (*)(Callback, uintptr_t)>(code)(Capture, junk);
  CHECK(!ModuleAt(frames[0]));
  CHECK(frame_count == 1);
}

void GeneratedCode() {
  const auto forbidden = reinterpret_cast<uintptr_t>(
      mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  uintptr_t plausible[2] = {forbidden, forbidden};
  for (const uintptr_t junk : {reinterpret_cast<uintptr_t>(plausible), forbidden, uintptr_t{0},
                               uintptr_t{0x100}, UINTPTR_MAX - 3}) {
    CaptureFromGeneratedCode(junk);
  }
}

void HandMadeStack() {
  constexpr size_t kGuard = 1 << 16, kSize = 1 << 18;
  auto* memory = static_cast<char*>(
      mmap(nullptr, kSize + 2 * kGuard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  CHECK(mprotect(memory + kGuard, kSize, PROT_READ | PROT_WRITE) == 0);
  for (int round = 0; round < 2; ++round) {
    std::memset(memory + kGuard, 0xa5, kSize);
    ucontext_t home, fiber;
    getcontext(&fiber);
    fiber.uc_stack = {memory + kGuard, 0, kSize};
    fiber.uc_link = &home;
    makecontext(&fiber, CheckCapture, 0);
    frame_count = 0;
    CHECK(swapcontext(&home, &fiber) == 0 && frame_count > 1);
  }
}

void SmallestThread() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  CHECK(pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN) == 0);
  const auto body = [](void*) -> void* {
    CheckCapture();
    CHECK(ModuleAt(frames[0]) && PythonFingerprint() == 0);
    return nullptr;
  };
  pthread_t thread;
  CHECK(pthread_create(&thread, &attributes, body, nullptr) == 0);
  pthread_join(thread, nullptr);
}

void DuringDlopen() {
  while_loading = Capture;
  CheckReaches([] { CHECK(dlopen(plugins[0], RTLD_NOW) != nullptr); });
}

void ConstructorWaitsForThread() {
  const auto work = [] {
    CheckCapture();
    CHECK(ModuleAt(frames[0]) && PythonFingerprint() == 0);
  };
  work();
  static constinit Callback job = work;
  while_loading = [] { std::thread(job).join(); };
  CHECK(dlopen(plugins[0], RTLD_NOW) != nullptr);
}

void WithLoaderLocked(Callback callback) {
  dl_iterate_phdr(
      [](dl_phdr_info*, size_t, void* data) {
        reinterpret_cast<Callback>(data)();
        return 1;
      },
      reinterpret_cast<void*>(callback));
}

// They keep emptying the cache of rules, so that every capture asks the loader.
class BusyThreads {
 public:
  explicit BusyThreads(int count) {
    while (count-- > 0) {
      threads_.emplace_back([](const std::stop_token& stop) {
        for (; !stop.stop_requested(); ++unload_count) std::thread(CheckCapture).join();
      });
    }
  }

 private:
  std::vector<std::jthread> threads_;
};

void InsideIteratePhdr() {
  CheckReaches([] { WithLoaderLocked(Capture); });
  const BusyThreads busy(2);
  for (int round = 0; round < 200; ++round) {
    std::thread(WithLoaderLocked, CheckCapture).join();
  }
}

void InChild(Callback body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    body();
    _exit(0);
  }
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

void CaptureEverything() {
  Capture();
  ModuleAt(frames[0]);
  CHECK(PythonFingerprint() == 0);
}

void ForkAmidCaptures() {
  CheckCapture();
  InChild(CheckCapture);
  const BusyThreads busy(4);
  for (int round = 0; round < 200; ++round) {
    InChild([] {
      ++unload_count;
      CaptureEverything();
    });
  }
}

void ForkWhileLoaderIsLocked() {
  static constinit std::atomic<bool> locked = false;
  for (int round = 0; round < 2; ++round) {
    std::thread holder(WithLoaderLocked, [] {
      locked = true;
      while (locked) usleep(1000);
    });
    while (!locked) usleep(1000);
    InChild(CaptureEverything);
    locked = false;
    holder.join();
    CheckCapture();  // So the second child inherits cached rules.
  }
}

void Close(void* plugin) {
  const LoadCounts before = CountLoads();
  CHECK(dlclose(plugin) == 0);
  NoteDlclose(before);
}

void ReplacedPlugin() {
  void* first_address = nullptr;
  CheckCapture();
  for (int round = 0; round < 20; ++round) {
    void* plugin = dlopen(plugins[round % 2], RTLD_NOW);
    CHECK(plugin != nullptr);
    void* call_back = dlsym(plugin, "CallBack");
    if (round == 0) first_address = call_back;
    // Otherwise this would prove nothing. qemu-user does not reuse addresses.
    CHECK(round != 1 || call_back == first_address || std::getenv("QEMU_LD_PREFIX") != nullptr);
    CheckReaches([&] { reinterpret_cast<void (*)(Callback)>(call_back)(Capture); });
    Close(plugin);
  }
}

void UnrelatedPlugin() {
  CheckCapture();
  const uint64_t stamp = LoaderStamp();
  Close(dlopen(plugins[0], RTLD_NOW));
  CHECK(UnloadCount() == 0 && LoaderStamp() != stamp);
}

void ReusedDescriptors() {
  constexpr int kFirst = 3, kEnd = 32;
  for (int descriptor = kFirst; descriptor < kEnd; ++descriptor) close(descriptor);
  CheckCapture();
  for (int descriptor = kFirst; descriptor < kEnd; ++descriptor) {
    CHECK(memfd_create("host", 0) == descriptor && pwrite(descriptor, "data", 4, 0) == 4);
  }
  GeneratedCode();
  std::thread(CheckCapture).join();
  for (int descriptor = kFirst; descriptor < kEnd; ++descriptor) {
    CHECK(lseek(descriptor, 0, SEEK_CUR) == 0 && lseek(descriptor, 0, SEEK_END) == 4);
  }
}

void AtThreadExit() {
  CheckCapture();
  static pthread_key_t key;
  pthread_key_create(&key, [](void*) {
    ++unload_count;
    CheckCapture();
  });
  std::thread([] {
    CheckCapture();
    pthread_setspecific(key, &key);
  }).join();
}

constexpr std::pair<std::string_view, Callback> kSituations[] = {
    {"Plain", Plain},
    {"PendingDlError", PendingDlError},
    {"GeneratedCode", GeneratedCode},
    {"GeneratedCodeWithAFrame", GeneratedCodeWithAFrame},
    {"UnrelatedPlugin", UnrelatedPlugin},
    {"HandMadeStack", HandMadeStack},
    {"SmallestThread", SmallestThread},
    {"DuringDlopen", DuringDlopen},
    {"ConstructorWaitsForThread", ConstructorWaitsForThread},
    {"InsideIteratePhdr", InsideIteratePhdr},
    {"ForkAmidCaptures", ForkAmidCaptures},
    {"ForkWhileLoaderIsLocked", ForkWhileLoaderIsLocked},
    {"ReplacedPlugin", ReplacedPlugin},
    {"ReusedDescriptors", ReusedDescriptors},
    {"AtThreadExit", AtThreadExit},
};

}  // namespace

extern "C" void PluginIsLoading() {
  if (while_loading != nullptr) while_loading();
}

// Arguments: the situation, and the two builds of plugin.cpp.
int RunSituation(char** arguments) {
  std::copy_n(arguments + 1, 2, plugins);
  for (const auto& [name, situation] : kSituations) {
    if (name != arguments[0]) continue;
    situation();
    return 0;
  }
  return 2;
}

}  // namespace gpuguard::stacks

int main(int argc, char** argv) { return argc == 4 ? gpuguard::stacks::RunSituation(argv + 1) : 2; }
