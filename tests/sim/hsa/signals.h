#pragma once

#include <hsa/hsa.h>

#include <cstdint>
#include <functional>

namespace gpuguard::sim::hsa {

inline constexpr uint64_t kTicksPerSecond = 1'000'000'000;
inline constexpr uint64_t kForever = UINT64_MAX;

uint64_t Now();

hsa_signal_value_t Load(hsa_signal_t signal);
bool Satisfies(hsa_signal_value_t value, hsa_signal_condition_t condition,
               hsa_signal_value_t operand);
// Notes when the work ran, and subtracts one. A null signal is ignored.
void Complete(hsa_signal_t signal, uint64_t started);

// Asks `done` again whenever a signal changes, until it agrees or `ticks` have passed.
void WaitUntil(const std::function<bool()>& done, uint64_t ticks = kForever);
void WakeWaiters();

}  // namespace gpuguard::sim::hsa
