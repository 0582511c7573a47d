#pragma once

#include <atomic>
#include <map>

#include "preload/record/session.h"
#include "preload/verdict/site_globs.h"

namespace gpuguard::preload {

// GPUGUARD_FAIL_ALLOC: chooses the allocations that are to fail.
class Injection {
 public:
  explicit Injection(Session& session) : session_(session), rules_(session.settings.fail_alloc) {}

  // Of `thread.event`, an allocation that has been recorded and not yet made.
  bool Chooses(const Call& call, ThreadState& thread);
  void AfterCall(const Call& call, ThreadState& thread);
  void AtExit();

 private:
  using Device = std::pair<Vendor, int>;

  static Device DeviceOf(const log::Event& event);
  bool Reserve(const Call& call, ThreadState& thread);
  uint64_t Left(Device device);

  Session& session_;
  const FailRules& rules_;
  SiteGlobs sites_{session_, rules_.sites};
  std::atomic<uint64_t> allocations_ = 0;
  std::atomic<bool> chose_any_ = false;
  // Under the ledger's lock.
  std::map<Device, uint64_t> reserved_;  // By calls that have not reached the ledger yet.
};

// Makes a device's size, which `call` has just told the program, fit the budget.
void FitToBudget(const FailRules& rules, const Call& call);

}  // namespace gpuguard::preload
