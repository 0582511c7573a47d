#include "tests/sim/hsa/signals.h"

#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa_ext_amd.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <climits>

#include "tests/sim/hsa/handles.h"
#include "tests/sim/hsa/pinning.h"
#include "tests/sim/model/memory.h"

namespace gpuguard::sim::hsa {
namespace {

// A value can also be written through a plain pointer, which wakes nobody.
constexpr uint64_t kTicksBetweenPolls = kTicksPerSecond / 500;

// A futex and not a condition variable, whose mutex a forked child could inherit locked.
std::atomic<uint32_t> changes;

amd_signal_t& SignalOf(hsa_signal_t handle) { return ObjectOf<amd_signal_t>(handle); }

amd_signal_t* NewSignal() {
  constexpr size_t kAtOnce = 63;
  thread_local amd_signal_t* batch = nullptr;
  thread_local size_t left = 0;
  if (left == 0) {
    batch = static_cast<amd_signal_t*>(AllocateWholePages(kAtOnce * sizeof *batch));
    left = kAtOnce;
  }
  return batch + --left;
}

void Add(hsa_signal_t signal, hsa_signal_value_t amount) {
  __atomic_add_fetch(&SignalOf(signal).value, amount, __ATOMIC_SEQ_CST);
  WakeWaiters();
}

}  // namespace

uint64_t Now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

hsa_signal_value_t Load(hsa_signal_t signal) {
  return __atomic_load_n(&SignalOf(signal).value, __ATOMIC_SEQ_CST);
}

bool Satisfies(hsa_signal_value_t value, hsa_signal_condition_t condition,
               hsa_signal_value_t operand) {
  switch (condition) {
    case HSA_SIGNAL_CONDITION_EQ:
      return value == operand;
    case HSA_SIGNAL_CONDITION_NE:
      return value != operand;
    case HSA_SIGNAL_CONDITION_LT:
      return value < operand;
    case HSA_SIGNAL_CONDITION_GTE:
      return value >= operand;
  }
  Fail("%d is not a condition for a signal", condition);
}

void Complete(hsa_signal_t signal, uint64_t started) {
  if (signal.handle == 0) return;
  SignalOf(signal).start_ts = started;
  SignalOf(signal).end_ts = Now();
  Add(signal, -1);
}

void WaitUntil(const std::function<bool()>& done, uint64_t ticks) {
  for (const uint64_t start = Now();;) {
    const uint32_t seen = changes;
    const uint64_t waited = Now() - start;
    if (done() || waited >= ticks) return;
    const timespec nap{0, static_cast<long>(std::min(ticks - waited, kTicksBetweenPolls))};
    syscall(SYS_futex, &changes, FUTEX_WAIT_PRIVATE, seen, &nap);
  }
}

void WakeWaiters() {
  ++changes;
  syscall(SYS_futex, &changes, FUTEX_WAKE_PRIVATE, INT_MAX);
}

extern "C" {

hsa_status_t hsa_signal_create(hsa_signal_value_t value, uint32_t, const hsa_agent_t*,
                               hsa_signal_t* out) {
  if (out == nullptr) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  auto* signal = NewSignal();
  signal->kind = AMD_SIGNAL_KIND_USER;
  signal->value = value;
  out->handle = AddressOf(signal);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_signal_create(hsa_signal_value_t value, uint32_t count,
                                   const hsa_agent_t* consumers, uint64_t, hsa_signal_t* out) {
  return hsa_signal_create(value, count, consumers, out);
}

// The memory is kept: HIP destroys signals that a handler or a barrier has yet to look at.
hsa_status_t hsa_signal_destroy(hsa_signal_t handle) {
  if (handle.handle == 0) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  amd_signal_t& signal = SignalOf(handle);
  if (signal.kind == AMD_SIGNAL_KIND_INVALID) return HSA_STATUS_ERROR_INVALID_SIGNAL;
  signal.kind = AMD_SIGNAL_KIND_INVALID;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_signal_value_pointer(hsa_signal_t signal, volatile hsa_signal_value_t** out) {
  *out = &SignalOf(signal).value;
  Adopt({.base = AddressOf(*out), .size = sizeof **out, .kind = MemoryKind::kRegistered});
  return HSA_STATUS_SUCCESS;
}

hsa_signal_value_t hsa_signal_load_relaxed(hsa_signal_t signal) { return Load(signal); }

void hsa_signal_silent_store_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
  __atomic_store_n(&SignalOf(signal).value, value, __ATOMIC_SEQ_CST);
}

void hsa_signal_store_screlease(hsa_signal_t signal, hsa_signal_value_t value) {
  hsa_signal_silent_store_relaxed(signal, value);
  WakeWaiters();
}

void hsa_signal_store_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
  hsa_signal_store_screlease(signal, value);
}

void hsa_signal_add_relaxed(hsa_signal_t signal, hsa_signal_value_t amount) { Add(signal, amount); }

void hsa_signal_subtract_relaxed(hsa_signal_t signal, hsa_signal_value_t amount) {
  Add(signal, -amount);
}

hsa_signal_value_t hsa_signal_wait_scacquire(hsa_signal_t signal, hsa_signal_condition_t condition,
                                             hsa_signal_value_t operand, uint64_t ticks,
                                             hsa_wait_state_t) {
  hsa_signal_value_t value = 0;
  WaitUntil(
      [&] {
        value = Load(signal);
        return Satisfies(value, condition, operand);
      },
      ticks);
  return value;
}

// Times are always taken, so there is nothing to switch on.
hsa_status_t hsa_amd_profiling_set_profiler_enabled(hsa_queue_t*, int) {
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_profiling_async_copy_enable(bool) { return HSA_STATUS_SUCCESS; }

hsa_status_t hsa_amd_profiling_get_dispatch_time(hsa_agent_t, hsa_signal_t signal,
                                                 hsa_amd_profiling_dispatch_time_t* time) {
  *time = {SignalOf(signal).start_ts, SignalOf(signal).end_ts};
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_profiling_get_async_copy_time(hsa_signal_t signal,
                                                   hsa_amd_profiling_async_copy_time_t* time) {
  *time = {SignalOf(signal).start_ts, SignalOf(signal).end_ts};
  return HSA_STATUS_SUCCESS;
}

}  // extern "C"
}  // namespace gpuguard::sim::hsa
