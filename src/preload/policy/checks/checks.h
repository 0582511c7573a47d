#pragma once

#include "preload/policy/checks/argument_check.h"
#include "preload/policy/checks/injection.h"
#include "preload/policy/checks/redzones.h"
#include "preload/record/blind_spots.h"
#include "preload/record/host_thread.h"

namespace gpuguard::preload {

// GPUGUARD_CHECK and GPUGUARD_FAIL_ALLOC: the policies that change the program's calls.
class CheckPolicy {
 public:
  // For on_exit. It must call BeforeRuntimesEnd.
  using ExitHandler = void (*)(int, void*);

  CheckPolicy(Session& session, StreamWaiter& sync, Violations& violations, ExitHandler at_exit);

  bool on() const { return on_; }

  // In the order of a call. Sync mode takes its turn after the first, and ends it after the last.
  void BeforeWaits(const Call& call, ThreadState& thread);
  void BeforeRecording(const Call& call, ThreadState& thread);
  // No call of ours may come between this and the program's.
  Change Decide(const Call& call, ThreadState& thread);
  void OnReturn(const Call& call, ThreadState& thread, int status);
  void AfterCall(const Call& call, ThreadState& thread);

  void Share(Address block) { redzones_.Share(block); }

  // The vendors' runtimes are gone by the time of the second.
  void BeforeRuntimesEnd(ThreadState& thread);
  void AtExit() { injection_.AtExit(); }

 private:
  bool Pads() const { return checks_.pads() && !session_.faulted; }
  std::optional<Change> Inject(const Call& call, ThreadState& thread);
  Change OnAllocation(const Call& call, ThreadState& thread);
  Change OnWork(const Call& call, const CheckApi& api, ThreadState& thread);
  void Prepare(const Call& call, ThreadState& thread);

  Session& session_;
  StreamWaiter& sync_;
  const ExitHandler at_exit_;
  const CheckList& checks_;
  const bool on_;
  Violations& violations_;
  ArgumentCheck arguments_;
  Redzones redzones_;
  Injection injection_;
  std::array<std::atomic<bool>, 2> checks_at_exit_{};  // For each vendor.
};

}  // namespace gpuguard::preload
