#include "preload/policy/checks/injection.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "base/text.h"

namespace gpuguard::preload {
namespace {

using log::Memory;

// Opening another process's memory takes none. A captured allocation can fail only at the launch.
bool CanRunOut(const log::Event& event) {
  return event.memory != Memory::kIpc && (event.flags & log::kCaptured) == 0 &&
         (event.bytes != 0 || event.memory == Memory::kArray);
}

// Managed memory moves to the host when the GPU is full.
bool TakesGpuMemory(const Call& call) {
  return call.memory != Memory::kPinned && call.memory != Memory::kManaged && !call.on_host;
}

}  // namespace

// A thread's first call comes before it has a device, and the runtime then takes the first.
Injection::Device Injection::DeviceOf(const log::Event& event) {
  return {event.vendor, std::max<int>(event.device, 0)};
}

uint64_t Injection::Left(Device device) {
  const uint64_t budget = rules_.budget.value_or(UINT64_MAX);
  const uint64_t taken = session_.ledger.BytesOn(device.first, device.second) + reserved_[device];
  return budget - std::min(budget, taken);
}

bool Injection::Reserve(const Call& call, ThreadState& thread) {
  const log::Event& event = thread.event;
  if (!rules_.budget || !TakesGpuMemory(call)) return true;
  const std::lock_guard lock(session_.ledger_mutex);
  const Device device = DeviceOf(event);
  if (event.bytes > Left(device)) return false;
  reserved_[device] += event.bytes;
  thread.checks.reserved = {device.second, event.bytes};
  return true;
}

bool Injection::Chooses(const Call& call, ThreadState& thread) {
  const log::Event& event = thread.event;
  if (!CanRunOut(event)) return false;
  const uint64_t number = ++allocations_;
  const auto holds = [number](auto range) {
    return range.first <= number && number <= range.second;
  };
  const bool chosen = std::ranges::any_of(rules_.nth, holds) ||
                      event.bytes > rules_.over.value_or(UINT64_MAX) || sites_.Match(thread) ||
                      !Reserve(call, thread);
  if (chosen) chose_any_ = true;
  return chosen;
}

void Injection::AfterCall(const Call& call, ThreadState& thread) {
  if (!rules_.budget) return;
  const log::Event& event = thread.event;
  const auto [device, bytes] = std::exchange(thread.checks.reserved, {});
  if (bytes == 0 && call.out_total == nullptr && call.out_free == nullptr) return;
  const std::lock_guard lock(session_.ledger_mutex);
  reserved_[{event.vendor, device}] -= bytes;
  if (event.status != kSuccess) return;
  FitToBudget(rules_, call);
  if (call.out_free != nullptr) {
    *call.out_free = std::min(*call.out_free, Left(DeviceOf(event)));
  }
}

void Injection::AtExit() {
  // A program that stays within a limit is no surprise.
  if (chose_any_ || (rules_.nth.empty() && rules_.sites.empty())) return;
  session_.Notice(Cat("GPUGUARD_FAIL_ALLOC=", rules_.text, " chose none of ",
                      Count(allocations_, "allocation"), "; gpuguard events shows their sites"));
}

void FitToBudget(const FailRules& rules, const Call& call) {
  if (rules.budget && call.out_total != nullptr) {
    *call.out_total = std::min(*call.out_total, *rules.budget);
  }
}

}  // namespace gpuguard::preload
