#pragma once

#include <array>
#include <atomic>

#include "preload/policy/fence/captured_tensors.h"
#include "preload/policy/fence/fenced_memory.h"
#include "preload/record/host_thread.h"
#include "preload/record/session.h"
#include "preload/record/stream_waiter.h"
#include "preload/verdict/site_globs.h"

namespace gpuguard::preload {

// GPUGUARD_CHECK=fence: chooses the blocks that get a fence, and counts the others. The hooks carry
// `thread.fence` out at the driver's own call, so that a runtime above it does all that it would.
class FencePolicy {
 public:
  FencePolicy(Session& session, StreamWaiter& sync);

  bool on() const { return session_.settings.checks.fence; }
  FencedMemory& memory() { return memory_; }

  // In the order of a call.
  void BeforeCall(const Call& call, ThreadState& thread, Change& change);
  static void OnReturn(ThreadState& thread);
  void AfterCall(const Call& call, ThreadState& thread);

  void AtExit();

 private:
  FenceOutcome Choose(const Call& call, ThreadState& thread);
  void BeforeFree(const Call& call, ThreadState& thread, Change& change);
  void AfterAllocation(const Call& call, const ThreadState& thread);
  void AfterContextEnd();
  void FreeHeldBack(Address block, const Call& call, log::Event event);

  Session& session_;
  StreamWaiter& sync_;
  const FenceRules& rules_;
  SiteGlobs chosen_{session_, rules_.sites};
  SiteGlobs skipped_{session_, rules_.skipped};
  FencedMemory memory_;
  CapturedTensors captured_;
  std::array<std::atomic<uint64_t>, static_cast<size_t>(FenceOutcome::kHip) + 1> counts_{};
};

}  // namespace gpuguard::preload
