#include "guard/checks.h"

#include <cstdlib>
#include <cstring>

#include "diagnose/errors.h"
#include "guard/process.h"
#include "support/clock.h"
#include "support/text.h"

namespace gpuguard::guard {
namespace {

using log::Memory;
using log::Op;

// NaN in every floating-point type that has one, and -1 in every signed integer.
constexpr uint8_t kPoison = 0xFF;

// Physical memory has no address yet, and may have been shared and written by the time it has one.
// Filling a captured block would take another node in the program's graph.
bool IsPlainBlock(const Call& call, const log::Event& event) {
  const Memory memory = call.memory;
  return call.out != nullptr && call.bytes != 0 && call.bytes < kImpossibleSize &&
         (event.flags & log::kCaptured) == 0 &&
         (memory == Memory::kDevice || memory == Memory::kPool || memory == Memory::kManaged ||
          memory == Memory::kPinned);
}

void CheckAtExit(int /*status*/, void* /*argument*/) {
  Engine* engine = RunningEngine();
  if (engine == nullptr || !IsEnabled()) return;
  Shielded([engine] { engine->checks.BeforeRuntimesEnd(ThisThread(*engine)); });
}

}  // namespace

CheckPolicy::CheckPolicy(Session& session, SyncPolicy& sync)
    : session_(session),
      sync_(sync),
      checks_(session.settings.checks),
      on_(checks_.any() || !session.settings.fail_alloc.empty()),
      violations_(session),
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

Change CheckPolicy::OnAllocation(const Call& call, ThreadState& thread) {
  const bool plain = IsPlainBlock(call, thread.event);
  if (!session_.settings.fail_alloc.empty() && injection_.Chooses(call, thread)) {
    // Asking for too much is the very failure, with whatever else the runtime does then. But too
    // much pinned memory can be an invalid value.
    const bool by_size =
        plain && call.resizable && call.out_pitch == nullptr && call.memory != Memory::kPinned &&
        (call.api->layer == Layer::kRuntime || call.api->vendor == log::Vendor::kHip);
    if (by_size || call.gpu->Provoke(call, diagnose::kOutOfMemory)) {
      thread.event.flags |= log::kInjected;
      return by_size ? Change{.size = kImpossibleSize} : Change{.status = diagnose::kOutOfMemory};
    }
    session_.Notice(Cat("GPUGUARD_FAIL_ALLOC could not make ", call.api->name, " fail"));
  }
  if (!checks_.redzones || !plain || !call.resizable) return {};
  thread.checks.padded = true;
  return {.size = call.out_pitch != nullptr ? call.rows + 1 : call.bytes + Redzones::kBytes};
}

Change CheckPolicy::OnWork(const Call& call, const CheckApi& api, ThreadState& thread) {
  std::optional<log::Violation> violation;
  if (call.api->op == Op::kLaunch && checks_.args) {
    violation = arguments_.OfLaunch(call, api, thread);
  } else if (!log::IsLaunch(call.api->op) && (checks_.args || checks_.redzones)) {
    // The vendor would take the padding for a part of the block, and let a copy run into it.
    violation = arguments_.OfTransfer(call, api, thread);
  }
  if (!violation) return {};
  // A launch that vanished without an error would be worse than one that faults.
  if (!call.gpu->Provoke(call, diagnose::kInvalidValue)) {
    violations_.Warn(thread, *violation, Verbosity::kWarn);
    return {};
  }
  thread.event.flags |= log::kRefused;
  violation->call.flags |= log::kRefused | log::kReturned;
  violation->call.status = diagnose::kInvalidValue;
  violation->call.end_ns = Now(CLOCK_REALTIME);
  violations_.Report(thread, *violation);
  return {.status = diagnose::kInvalidValue};
}

Change CheckPolicy::Decide(const Call& call, ThreadState& thread) {
  thread.checks.padded = false;
  // After a fault, the program must get the vendor's own error.
  if (session_.faulted) return {};
  const Op op = call.api->op;
  if (op == Op::kAlloc) return OnAllocation(call, thread);
  const CheckApi* api = log::IsWork(op) ? call.gpu->Checks(call) : nullptr;
  return api != nullptr ? OnWork(call, *api, thread) : Change();
}

// Poisons and pads a new block.
void CheckPolicy::Prepare(const Call& call, ThreadState& thread) {
  const log::Event& event = thread.event;
  const CheckApi* api = call.gpu->Checks(call);
  if (api == nullptr || event.address == 0 || !IsPlainBlock(call, event)) return;
  std::vector<CheckApi::Fill> fills;
  if (checks_.poison) fills.push_back({{event.address, event.bytes}, kPoison});
  if (thread.checks.padded) {
    const uint64_t bytes = call.out_pitch != nullptr ? *call.out_pitch : Redzones::kBytes;
    fills.push_back({{event.address + event.bytes, std::min(bytes, Redzones::kBytes)},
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
  if (!thread.checks.padded) return;

  const bool landed = !call.has_stream || sync_.WaitFor(call, thread, event.stream);
  redzones_.Add(call, thread, fills.back(), landed);
  // Only now, so that it runs before the handler that the runtime set up for its own end.
  if (!checks_at_exit_[static_cast<size_t>(event.vendor)].exchange(true)) {
    on_exit(CheckAtExit, nullptr);
  }
}

void CheckPolicy::AfterCall(const Call& call, ThreadState& thread) {
  injection_.AfterCall(call, thread);
  if (!checks_.any() || session_.faulted) return;
  const bool succeeded = thread.event.status == diagnose::kSuccess;
  if (call.api->op == Op::kAlloc) {
    ArgumentCheck::NoteAllocation(call, thread);
    if (succeeded) Prepare(call, thread);
  }
  if (call.api->op == Op::kContextEnd) {
    if (const CheckApi* api = call.gpu->Checks(call)) api->ForgetStream(thread.event.device);
  }
  if (checks_.redzones) redzones_.AfterWork(call, thread);
}

}  // namespace gpuguard::guard
