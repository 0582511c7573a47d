#include "preload/policy/misuse/misuse.h"

#include <algorithm>
#include <cstdlib>

#include "base/status.h"
#include "preload/policy/misuse/last_error.h"
#include "preload/record/blind_spots.h"
#include "preload/record/initialisation.h"
#include "preload/verdict/names.h"

namespace gpuguard::preload {
namespace {

// glibc's exit is a few instructions around one call, which runs the handlers and destructors.
bool IsExiting(const Call& call, ThreadState& thread) {
  constexpr uintptr_t kSize = 64;
  const auto start = reinterpret_cast<uintptr_t>(&exit);
  return std::ranges::any_of(thread.Unwind(call),
                             [&](uintptr_t frame) { return frame - 1 - start < kSize; });
}

bool IsCleanUp(const Call& call) {
  using enum Op;
  const Op op = call.api->op;
  return op == kFree || op == kUnmap || op == kStreamDestroy || op == kEventDestroy ||
         op == kContextEnd || op == kContextRelease || call.edit == GraphEdit::kDestroy ||
         call.edit == GraphEdit::kDestroyExec;
}

}  // namespace

// Asked early, since a GPU that has failed may no longer answer.
void MisusePolicy::MeetGpu(const Call& call, const log::Event& event) {
  const auto vendor = static_cast<size_t>(event.vendor);
  auto& uuids = session_.writer.header().gpu_uuids[vendor];
  if (event.device < 0 || event.device >= std::ssize(uuids)) return;
  if (HasMetGpu(event)) return;
  const std::optional<std::string> uuid = call.gpu->Uuid(call, event.device);
  if (!uuid) return;
  if (call.gpu->SharesFaults(call, event.device)) NoteUnseenWork(log::kMps);
  const log::Capacity capacity = call.gpu->CapacityOf(call, event.device);
  const log::Ref text = session_.writer.heap().AddText(*uuid);
  const std::lock_guard lock(session_.mutex);
  uuids[event.device] = text;
  if (event.vendor == Vendor::kCuda) session_.writer.header().capacities[event.device] = capacity;
  met_gpus_[vendor] |= uint64_t{1} << event.device;
}

void MisusePolicy::FailInChild(ThreadState& thread) {
  log::Misuse*& known = forks_[static_cast<size_t>(thread.event.vendor)];
  std::unique_lock lock(session_.mutex);
  if (known != nullptr) {
    ++known->count;
    return;
  }
  const log::Misuse* record = known =
      table_.Add(ForkAfterInit(session_.writer.heap(), thread.event));
  lock.unlock();
  table_.Print(thread, record);
}

void MisusePolicy::AfterCall(const Call& call, ThreadState& thread) {
  const log::Event& event = thread.event;
  const bool failed = event.status != kSuccess && event.status != kNotReady;
  const bool fault = failed && IsFault(event.vendor, event.op, event.status);
  if (event.op != Op::kLastError) {
    if (!IsInitialised(event.vendor) && !IsOutOfService(event.status)) {
      NoteInitialisation(call, call.api->name);
    }
    if (event.status == kSuccess || fault) MeetGpu(call, event);
  }
  const bool for_captures = failed || CaptureWatch::Matters(event.op);
  if (!for_captures && thread.last_error.empty()) return;
  // Destructors run in no useful order, and a forked child runs its parent's.
  if (fault || event.status == kUnloading || IsExiting(call, thread)) return;

  if (event.status == kNotInitialised && IsInherited(event.vendor)) {
    // So does one that only returns from its parent's functions.
    if (!IsCleanUp(call)) FailInChild(thread);
    return;
  }
  if (for_captures) captures_.AfterCall(thread);
  FollowLastError(session_, table_, call, thread);
}

void MisusePolicy::AfterErrorText(ThreadState& thread, int status) {
  NoteErrorText(session_, table_, thread, status);
}

void MisusePolicy::AtExit(ThreadState& thread, bool known_to_succeed) {
  {
    const std::lock_guard lock(session_.mutex);
    if (table_.empty()) return;
  }
  // The second time it will be too late.
  PrepareToName();
  if (known_to_succeed) NoteSuccessfulExit(session_);
  table_.PrintTheRest(thread);
}

}  // namespace gpuguard::preload
