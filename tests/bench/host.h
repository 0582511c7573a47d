#pragma once

#include <array>
#include <cstdio>

#include "base/clock.h"
#include "tests/bench/instant.h"

// What the small host programs share. Each prints its figures as lines of "name value".
namespace bench {

inline constexpr char kKernel = 0;

inline void Launch(void* stream = nullptr) {
  std::array<uint64_t, kParameters> values{};
  std::array<void*, kParameters> arguments = {&values[0], &values[1], &values[2], &values[3]};
  cudaLaunchKernel(&kKernel, {512, 1, 1}, {128, 1, 1}, arguments.data(), 0, stream);
}

// Registers the kernel, and launches it until the log's pages have all been touched.
inline void WarmUp() {
  DriverCalls();  // This keeps the driver linked in. A real runtime never works without it.
  __cudaRegisterFunction(nullptr, &kKernel, nullptr, "_Z4stepPfS_S_m", -1, nullptr, nullptr,
                         nullptr, nullptr, nullptr);
  for (int i = 0; i < 200'000; ++i) Launch();
  cudaDeviceSynchronize();
}

template <class Work>
double Microseconds(Work work, clockid_t clock = CLOCK_MONOTONIC) {
  const uint64_t start = gpuguard::Now(clock);
  work();
  return static_cast<double>(gpuguard::Now(clock) - start) / 1000;
}

inline void Print(const char* name, double value) { std::printf("%s %f\n", name, value); }

}  // namespace bench
