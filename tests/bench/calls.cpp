// What a call costs from 32 frames deep. scripts/bench runs it bare and under each preload.
#include <benchmark/benchmark.h>
#include <execinfo.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <random>
#include <vector>

#include "tests/bench/instant.h"

// 10,000 functions of 32 bytes, each of which calls its argument.
extern "C" void Sites(void (*callee)());
#if defined(__x86_64__)
#define SITE "push %rax; .cfi_def_cfa_offset 16; call *%rdi; pop %rax; .cfi_def_cfa_offset 8; ret"
#else
#define SITE                                                                                    \
  "stp x29, x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset 29, -16; .cfi_offset 30, -8; " \
  "blr x0; ldp x29, x30, [sp], 16; ret"
#endif
asm(".text; .p2align 5; Sites: .rept 10000; .p2align 5; .cfi_startproc; " SITE
    "; .cfi_endproc; .endr");

namespace {

using benchmark::State;

constexpr int kDepth = 32;
constexpr uint64_t kSites = 10'000;
constexpr uint64_t kLaunchesPerWait = 1024;
const char kKernel = 0;

void LaunchOnce() {
  static std::array<uint64_t, kParameters> values;
  std::array<void*, kParameters> arguments = {&values[0], &values[1], &values[2], &values[3]};
  cudaLaunchKernel(&kKernel, {512, 1, 1}, {128, 1, 1}, arguments.data(), 0, nullptr);
}

// Frames of different functions and sizes, as in a real program.
template <int Level>
[[gnu::noinline]] void Descend(int frames, void (*work)(void*), void* data) {
  std::array<char, 16 * (Level % 5 + 1)> locals;
  if constexpr (Level > 0) {
    frames > 1 ? Descend<Level - 1>(frames - 1, work, data) : work(data);
  }
  benchmark::DoNotOptimize(locals);
}

// Runs `work` so that its calls, which lie `below` frames under it, are kDepth frames deep.
template <class Work>
[[gnu::noinline]] void Deep(int below, Work work) {
  std::array<void*, kDepth> frames;
  const int depth = backtrace(frames.data(), frames.size());
  Descend<kDepth>(
      kDepth - depth - 1 - below, [](void* data) { (*static_cast<Work*>(data))(); }, &work);
}

void LaunchFrom(uint64_t site) {
  reinterpret_cast<decltype(&Sites)>(reinterpret_cast<uintptr_t>(&Sites) + 32 * site)(LaunchOnce);
}

// A loop of launches, which goes on for as long as `more` says.
template <class More>
void Launches(uint64_t sites, bool waits, More more) {
  Deep(
      2, [&]() __attribute__((always_inline)) {
        for (uint64_t count = 1, site = 0; more(); ++count) {
          LaunchFrom(site);
          if (++site == sites) site = 0;
          if (waits && count % kLaunchesPerWait == 0) cudaDeviceSynchronize();
        }
      });
}

// Before timing starts, every site has been seen and the ring has gone round.
void TimeLaunches(State& state, uint64_t sites, bool waits) {
  int64_t warming = 100'000;
  uint64_t before = 0;
  Launches(sites, waits, [&] {
    if (warming > 0 && --warming == 0) before = DriverCalls();
    return warming > 0 || state.KeepRunning();
  });
  state.counters["driver_calls"] = {static_cast<double>(DriverCalls() - before),
                                    benchmark::Counter::kAvgIterations};
}

double AnonymousKib() {
  std::ifstream status("/proc/self/status");
  double kib = 0;
  for (std::string word; status >> word && word != "RssAnon:";) {
  }
  status >> kib;
  return kib;
}

void Launch(State& state) {
  TimeLaunches(state, 1, true);
  state.counters["memory_kib"] = AnonymousKib();
}

void LaunchAndNeverWait(State& state) { TimeLaunches(state, 1, false); }
void LaunchFromManySites(State& state) { TimeLaunches(state, kSites, true); }
void LaunchFromTwoThreads(State& state) { TimeLaunches(state, 1, true); }

void LaunchAfterManyCalls(State& state) {
  static int64_t left = 100'000'000;
  Launches(1, true, [] { return --left > 0; });
  Launch(state);
}

// Blocks are replaced at random, which is the worst case for the processor's caches.
void FreeAndAllocate(State& state) {
  static std::vector<uintptr_t> blocks;
  while (blocks.size() < 100'000) cudaMalloc(&blocks.emplace_back(), 512);
  std::minstd_rand random(1);
  Deep(
      0, [&]() __attribute__((always_inline)) {
        for ([[maybe_unused]] auto iteration : state) {
          uintptr_t& block = blocks[random() % 100'000];
          cudaFree(block);
          cudaMalloc(&block, 512);
        }
      });
}

void GetLastError(State& state) {
  LaunchOnce();
  for ([[maybe_unused]] auto iteration : state) cudaGetLastError();
}

// As a kill would, but with status 0.
void Vanish() { syscall(SYS_exit_group, 0); }

// Leaves the log that a report has most to do with: full, and with nothing proved finished.
void FillTheLogAndVanish(State& /*state*/) {
  int64_t left = 1'000'000;
  Launches(1000, false, [&] { return --left > 0; });
  Vanish();
}

void OneLaunchAndVanish(State& /*state*/) {
  LaunchOnce();
  Vanish();
}

BENCHMARK(Launch);
BENCHMARK(LaunchAndNeverWait);
BENCHMARK(LaunchFromManySites);
BENCHMARK(LaunchFromTwoThreads)->Threads(2)->UseRealTime();
BENCHMARK(LaunchAfterManyCalls);
BENCHMARK(FreeAndAllocate);
BENCHMARK(GetLastError);
BENCHMARK(FillTheLogAndVanish);
BENCHMARK(OneLaunchAndVanish);

}  // namespace

int main(int argc, char** argv) {
  __cudaRegisterFunction(nullptr, &kKernel, nullptr, "_Z4stepPfS_S_m", -1, nullptr, nullptr,
                         nullptr, nullptr, nullptr);
  benchmark::Initialize(&argc, argv);
  return benchmark::RunSpecifiedBenchmarks() != 0 ? 0 : 1;
}
