#include "preload/policy/checks/checks.h"

#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "preload/record/refusal.h"

namespace gpuguard::preload {
namespace {

using log::Memory;

// NaN in every floating-point type that has one, and -1 in every signed integer.
constexpr uint8_t kPoison = 0xFF;
// A managed block may be far larger than the GPU, and take memory only where it is touched.
constexpr uint64_t kMostManagedPoison = uint64_t{16} << 20;

// Physical memory has no address yet, and may have been shared and written by the time it has one.
// Filling a captured block would take another node in the program's graph.
bool IsPlainBlock(const Call& call, const log::Event& event) {
  const Memory memory = call.memory;
  return call.out != nullptr && call.bytes != 0 && call.bytes <= SIZE_MAX - Redzones::kBytes &&
         (event.flags & log::kCaptured) == 0 &&
         (memory == Memory::kDevice || memory == Memory::kPool || memory == Memory::kManaged ||
          memory == Memory::kPinned);
}

void NoteNotInjected(Session& session, const Call& call) {
  session.Notice(Cat("GPUGUARD_FAIL_ALLOC could not make ", call.api->name, " fail"));
}

}  // namespace

CheckPolicy::CheckPolicy(Session& session, StreamWaiter& sync, Violations& violations,
                         ExitHandler at_exit)
    : session_(session),
      sync_(sync),
      at_exit_(at_exit),
      checks_(session.settings.checks),
      on_(checks_.any() || !session.settings.fail_alloc.empty()),
      violations_(violations),
      arguments_(session, violations_),
      redzones_(session, sync, violations_),
      injection_(session) {}

void CheckPolicy::BeforeWaits(const Call& call, ThreadState& thread) {
  if (Pads()) redzones_.BeforeRelease(call, thread);
}

void CheckPolicy::BeforeRecording(const Call& call, ThreadState& thread) {
  if (Pads()) redzones_.BeforeWork(call, thread);
}

void CheckPolicy::BeforeRuntimesEnd(ThreadState& thread) {
  if (Pads()) redzones_.AtExit(thread);
}

// Nothing is asked of the vendor: an oversized request can succeed, and hang the GPU or the
// machine.
std::optional<Change> CheckPolicy::Inject(const Call& call, ThreadState& thread) {
  const bool hip = call.api->vendor == Vendor::kHip;
  // CUDA's runtime is left to fail by itself, since a relinked one's last error is out of our
  // reach.
  FailsBeneath() = !hip && call.api->layer == Layer::kRuntime;
  if (!FailsBeneath() && !LeaveOutOfMemory(call, thread)) return std::nullopt;
  thread.event.flags |= log::kInjected;
  if (hip && call.out != nullptr) *call.out = 0;
  return FailsBeneath() ? Change() : Change{.status = kOutOfMemory};
}

void CheckPolicy::OnReturn(const Call& call, ThreadState& thread, int status) {
  if (!std::exchange(FailsBeneath(), false) || status == kOutOfMemory) return;
  thread.event.flags &= ~log::kInjected;
  const NoCancellation no_cancellation;
  if (status == kSuccess) NoteNotInjected(session_, call);
}

Change CheckPolicy::OnAllocation(const Call& call, ThreadState& thread) {
  if (!session_.settings.fail_alloc.empty() && injection_.Chooses(call, thread)) {
    if (const std::optional<Change> change = Inject(call, thread)) return *change;
    NoteNotInjected(session_, call);
  }
  if (!checks_.redzones || !IsPlainBlock(call, thread.event) || !call.resizable) return {};
  // The padding would keep the block's end from its fence.
  if (thread.fence.wanted) return {};
  thread.checks.padded = true;
  return {.size = call.out_pitch != nullptr ? call.rows + 1 : call.bytes + Redzones::kBytes};
}

Change CheckPolicy::OnWork(const Call& call, const CheckApi& api, ThreadState& thread) {
  std::optional<log::Violation> violation;
  if (call.api->op == Op::kLaunch && checks_.args) {
    violation = arguments_.OfLaunch(call, api, thread);
  } else if (!IsLaunch(call.api->op) && (checks_.args || checks_.pads())) {
    // The vendor would take the padding for a part of the block, and let a copy run into it.
    violation = arguments_.OfTransfer(call, api, thread);
  }
  if (!violation) return {};
  // A launch that vanished without an error would be worse than one that faults.
  if (!call.gpu->ProvokeInvalidValue(call)) {
    violations_.Warn(thread, *violation, Verbosity::kWarn);
    return {};
  }
  violations_.ReportRefusal(thread, *violation, kInvalidValue);
  return {.status = kInvalidValue};
}

Change CheckPolicy::Decide(const Call& call, ThreadState& thread) {
  thread.checks.padded = false;
  // After a fault, the program must get the vendor's own error.
  if (session_.faulted) return {};
  const Op op = call.api->op;
  if (op == Op::kAlloc) return OnAllocation(call, thread);
  const CheckApi* api = IsWork(op) ? call.gpu->Checks(call) : nullptr;
  return api != nullptr ? OnWork(call, *api, thread) : Change();
}

// Poisons and pads a new block.
void CheckPolicy::Prepare(const Call& call, ThreadState& thread) {
  const log::Event& event = thread.event;
  const CheckApi* api = call.gpu->Checks(call);
  if (api == nullptr || event.address == 0 || !IsPlainBlock(call, event)) return;
  std::vector<CheckApi::Fill> fills;
  if (checks_.poison) {
    const bool in_part = call.memory == Memory::kManaged && event.bytes > kMostManagedPoison;
    fills.push_back({{event.address, in_part ? kMostManagedPoison : event.bytes}, kPoison});
    if (in_part) {
      session_.Notice(Cat("GPUGUARD_CHECK poisons only the first ", HumanBytes(kMostManagedPoison),
                          " of a managed block"));
    }
  }
  const uint64_t padding = !thread.checks.padded       ? thread.fence.slack
                           : call.out_pitch != nullptr ? *call.out_pitch
                                                       : Redzones::kBytes;
  if (padding != 0) {
    fills.push_back({{event.address + event.bytes, std::min(padding, Redzones::kBytes)},
                     redzones_.NextPattern()});
  }
  if (fills.empty()) return;

  bool filled = true;
  if (call.memory == Memory::kPinned) {
    for (const auto& [range, value] : fills) {
      std::memset(reinterpret_cast<void*>(range.address), value, range.bytes);
    }
  } else if (call.has_stream) {
    filled = api->FillInOrder(StreamOf(call), fills);
  } else {
    filled = api->FillNow(fills);
  }
  if (!filled) return session_.Notice("GPUGUARD_CHECK could not fill some blocks, and skips them");
  if (padding == 0) return;

  const bool landed = !call.has_stream || sync_.WaitFor(call, thread, event.stream);
  redzones_.Add(call, thread, fills.back(), landed);
  // Only now, so that it runs before the handler that the runtime set up for its own end.
  if (!checks_at_exit_[static_cast<size_t>(event.vendor)].exchange(true)) {
    on_exit(at_exit_, nullptr);
  }
}

void CheckPolicy::AfterCall(const Call& call, ThreadState& thread) {
  injection_.AfterCall(call, thread);
  if (!checks_.any() || session_.faulted) return;
  const bool succeeded = thread.event.status == kSuccess;
  if (call.api->op == Op::kAlloc) {
    ArgumentCheck::NoteAllocation(call, thread);
    if (succeeded) Prepare(call, thread);
  }
  if (call.api->op == Op::kContextEnd) {
    if (const CheckApi* api = call.gpu->Checks(call)) api->ForgetStream(thread.event.device);
  }
  if (checks_.pads()) redzones_.AfterWork(call, thread);
}

}  // namespace gpuguard::preload
