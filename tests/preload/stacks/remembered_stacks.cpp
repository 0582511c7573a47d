// Usage: remembered_stacks SEED FRAMED UNFRAMED
// Walks through random stacks, and holds each, unwound or recalled, against libgcc's unwinder.
// Prints, for each kind of frame, how many stacks with such a frame were recalled.
#include <alloca.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unwind.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "base/loader.h"
#include "preload/stacks/native.h"
#include "preload/stacks/stack_memory.h"

namespace {

using namespace gpuguard;
using namespace gpuguard::stacks;
using Frames = std::vector<uintptr_t>;

enum Kind {
  kTwin,
  kOtherTwin,
  kRecursion,
  kAlloca,
  kRealigned,
  kPlugin,
  kCoroutine,
  kSignal,
  kDeep
};
constexpr std::array kNames = {"twin",   "other-twin", "recursion", "alloca", "realigned",
                               "plugin", "coroutine",  "signal",    "deep"};
constexpr size_t kMostFrames = 64;

struct Step {
  Kind kind;
  size_t size;
};

std::array<std::atomic<uint64_t>, kNames.size()> recalled;
void (*call_back)(void (*)());

// One thread's stacks.
struct Walker {
  StackMemory memory;
  uint32_t unloads = 0;
  std::vector<Frames> stacks;
  std::map<Frames, uint32_t> numbers;
  std::vector<Step> path;
  size_t next = 0;
};
thread_local Walker walker;

[[noreturn]] void Fail(const char* message) {
  std::puts(message);
  std::fflush(stdout);
  std::_Exit(1);
}

Frames ByLibgcc(uintptr_t caller) {
  Frames frames;
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* data) {
        if (const uintptr_t pc = _Unwind_GetIP(context)) static_cast<Frames*>(data)->push_back(pc);
        return _URC_NO_REASON;
      },
      &frames);
  frames.erase(frames.begin(), std::ranges::find(frames, caller));
  frames.resize(std::min(frames.size(), kMostFrames));
  return frames;
}

// As the engine does it, but with a full unwind every time.
[[gnu::noinline]] void Leaf() {
  const Origin origin{reinterpret_cast<uintptr_t>(__builtin_frame_address(0)),
                      reinterpret_cast<uintptr_t>(__builtin_dwarf_cfa()),
                      reinterpret_cast<uintptr_t>(__builtin_return_address(0))};
  if (std::exchange(walker.unloads, UnloadCount()) != UnloadCount()) walker.memory.Clear();
  Frames frames(kMostFrames);
  frames.resize(CaptureNative(origin.caller, frames));
  if (frames != ByLibgcc(origin.caller)) Fail("a stack was unwound wrongly");
  if (const uint32_t number = walker.memory.Recall(origin)) {
    if (walker.stacks.at(number - 1) != frames) Fail("a wrong stack was recalled");
    for (const Step& step : walker.path) ++recalled[step.kind];
    return;
  }
  const auto [known, fresh] = walker.numbers.try_emplace(frames, walker.stacks.size() + 1);
  if (fresh) walker.stacks.push_back(frames);
  walker.memory.Remember(origin, frames, frames.size() == kMostFrames, known->second);
}

void GoOn();

// Frames of the same size, whose callees are at the same place on the stack.
template <int Twin>
[[gnu::noinline]] void Twins() {
  [[maybe_unused]] volatile int mark = Twin;
  GoOn();
}

[[gnu::noinline]] void Recurse(size_t depth) { depth == 0 ? GoOn() : Recurse(depth - 1); }

// The space is left as it is, so that it holds the return addresses of earlier stacks. With other
// sizes further out, the leaf comes to the same place, and only the frame pointers differ.
[[gnu::noinline]] void Allocate(size_t bytes) {
  void* space = alloca(bytes);
  asm volatile("" : : "r"(space) : "memory");
  GoOn();
}

[[gnu::noinline]] void Realign(size_t bytes) {
  alignas(128) std::array<char, 128> aligned;
  void* space = alloca(bytes);
  asm volatile("" : : "r"(space), "r"(&aligned) : "memory");
  GoOn();
}

// Stacks of several sizes come and go at the same addresses.
[[gnu::noinline]] void RunCoroutine(size_t size) {
  const size_t bytes = (64 + size) * 4096;
  void* stack = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ucontext_t back;
  ucontext_t there;
  getcontext(&there);
  there.uc_stack = {stack, 0, bytes};
  there.uc_link = &back;
  makecontext(&there, GoOn, 0);
  swapcontext(&back, &there);
  munmap(stack, bytes);
}

[[gnu::noinline]] void GoOn() {
  if (walker.next == walker.path.size()) return Leaf();
  switch (const auto [kind, size] = walker.path[walker.next++]; kind) {
    case kTwin:
      return Twins<0>();
    case kOtherTwin:
      return Twins<1>();
    case kRecursion:
      return Recurse(size);
    case kAlloca:
      return Allocate(16 + 64 * size);
    case kRealigned:
      return Realign(16 + 64 * size);
    case kPlugin:
      return call_back(GoOn);
    case kCoroutine:
      return RunCoroutine(size);
    case kSignal:
      return static_cast<void>(raise(SIGUSR1));
    case kDeep:
      return Recurse(kMostFrames - size);
  }
}

void Wander(uint64_t seed) {
  constexpr std::array kCommon = {kTwin, kOtherTwin, kRecursion, kAlloca, kAlloca, kAlloca};
  std::mt19937_64 random(seed);
  for (int walk = 0; walk < 4000; ++walk) {
    walker.path.resize(1 + random() % 4);
    for (Step& step : walker.path) {
      const bool any = random() % 4 == 0;
      step.kind = any ? static_cast<Kind>(random() % kNames.size()) : kCommon[random() % 6];
      step.size = random() % 4;
    }
    walker.next = 0;
    GoOn();
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  struct sigaction action {};
  action.sa_handler = [](int) { GoOn(); };
  action.sa_flags = SA_NODEFER;
  sigaction(SIGUSR1, &action, nullptr);
  std::mt19937_64 seeds(std::strtoull(argv[1], nullptr, 10));
  // The two plugins have the same addresses and different frames, and new threads get old stacks.
  for (int round = 0; round < 6; ++round) {
    void* plugin = dlopen(argv[2 + round % 2], RTLD_NOW);
    call_back = reinterpret_cast<decltype(call_back)>(dlsym(plugin, "CallBack"));
    std::thread thread(Wander, seeds());
    Wander(seeds());
    thread.join();
    const LoadCounts before = CountLoads();
    dlclose(plugin);
    NoteDlclose(before);
  }
  for (size_t kind = 0; kind < kNames.size(); ++kind) {
    std::printf("%s %lu\n", kNames[kind], recalled[kind].load());
  }
}
