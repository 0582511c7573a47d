#include "preload/policy/oom/oom.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "log/shared_memory.h"
#include "model/pointers.h"
#include "preload/record/gpu.h"
#include "preload/record/refusal.h"
#include "preload/record/usage_api.h"
#include "preload/verdict/verdicts.h"

namespace gpuguard::preload {
namespace {

using enum log::OomState;

constexpr size_t kMostPending = 8;

auto FindPending(ThreadState& thread, const Call& call) {
  return std::ranges::find_if(thread.pending_ooms, [&](const PendingOom& pending) {
    return pending.oom.call.op == call.api->op &&
           (pending.caller == call.caller || (pending.out == call.out && call.out != nullptr));
  });
}

// A framework's allocator, like a static runtime, makes every allocation from one instruction. A
// smaller block for another of the program's lines is then the program going on without the first,
// unless it goes into the same variable.
bool IsRetry(const PendingOom& pending, const Call& call, ThreadState& thread) {
  const log::Oom& failure = pending.oom;
  const log::Event& success = thread.event;
  const log::Site& site = failure.call.site;
  if (success.bytes >= failure.call.bytes) return true;
  if (failure.outcome == log::OomOutcome::kCallerRecovers)
    return success.site.python == site.python;
  if (!call.beneath_runtime || success.site == site) return true;
  if (pending.out != call.out) return false;
  const ProgramCall origin = FindProgramCall(call, thread);
  return origin.kind == ProgramCall::kStaticRuntime && !origin.IsRuntimesOwn(call, call.out);
}

void Store(log::Oom& slot, log::Oom oom) {
  const log::OomState state = std::exchange(oom.state, kEmpty);
  slot = oom;
  log::Publish(slot.state, state);
}

// False at exit, if the failure has been printed already.
bool IsStillPending(const PendingOom& pending) {
  return pending.slot == nullptr || (pending.slot->state == kPending &&
                                     pending.slot->call.sequence == pending.oom.call.sequence);
}

// Returns whether this is the first failure of its kind at its site.
bool MarkUnrecovered(Session& session, PendingOom& pending) {
  const std::lock_guard lock(session.mutex);
  if (!IsStillPending(pending)) return false;
  log::Oom& oom = pending.oom;
  for (log::Oom& earlier : session.writer.ooms()) {
    if (earlier.state == kUnrecovered && earlier.call.site == oom.call.site &&
        earlier.call.device == oom.call.device && earlier.outcome == oom.outcome) {
      ++earlier.count;
      if (pending.slot != nullptr) log::Publish(pending.slot->state, kEmpty);
      return false;
    }
  }
  oom.state = kUnrecovered;
  if (pending.slot != nullptr) {
    Store(*pending.slot, oom);
    log::Section& section = session.writer.header().sections[log::kOoms];
    log::Publish(section.used, section.used + 1);
    return true;
  }
  ++session.writer.header().sections[log::kOoms].dropped;
  return false;
}

void Settle(Session& session, ThreadState& thread, PendingOom pending) {
  const log::Oom& oom = pending.oom;
  if (LeavesBadPointer(oom)) thread.checks.unrecovered = oom.call;
  if (MarkUnrecovered(session, pending)) return PrintOom(session, thread, oom);
  const bool thrown =
      oom.outcome == log::OomOutcome::kThrown || oom.outcome == log::OomOutcome::kHandlerThrew;
  if (thrown || pending.slot == nullptr) PrintOomInOneLine(session, thread, oom);
}

log::Shortage AskVendor(const Call& call, ThreadState& thread) {
  const log::Event& failure = thread.event;
  log::Shortage shortage{.sequence = failure.sequence};
  const UsageApi* vendor = call.gpu->Usage(call);
  if (vendor == nullptr || failure.memory == log::Memory::kPinned || call.on_host ||
      failure.device < 0 || call.gpu->CurrentContext(call).device != failure.device) {
    return shortage;
  }
  bool wiped_error = false;
  const DeviceMemory memory = vendor->MemoryAfter(call, wiped_error).value_or(DeviceMemory());
  if (wiped_error) LeaveOutOfMemory(call, thread);
  shortage.free_bytes = memory.free_bytes;
  shortage.total_bytes = memory.total_bytes;
  return shortage;
}

}  // namespace

void NoteFailure(Session& session, const Call& call, ThreadState& thread, const Ruling& ruling) {
  auto& all = thread.pending_ooms;
  if (FindPending(thread, call) == all.end()) {
    if (all.size() == kMostPending) GiveUpOnRetries(session, thread);
    all.push_back({call.caller, call.out, {.call = thread.event}, nullptr});
  }
  PendingOom& pending = *FindPending(thread, call);
  const log::Ref detail = session.writer.heap().AddText(ruling.detail);
  log::Shortage shortage = AskVendor(call, thread);

  const std::lock_guard lock(session.mutex);
  const std::lock_guard ledger_lock(session.ledger_mutex);
  if (!IsStillPending(pending)) pending.slot = nullptr;
  pending.caller = call.caller;
  pending.out = call.out;
  // Until it is thrown, the program's handler may still recover it.
  pending.oom = {.state = kPending,
                 .outcome = ruling.outcome,
                 .detail = detail,
                 .attempts = pending.oom.attempts + 1,
                 .count = 1,
                 .call = thread.event};
  if (IsWork(call.api->op)) pending.oom.call.bytes = 0;
  if (const auto budget = session.settings.fail_alloc.budget; budget && shortage.total_bytes != 0) {
    const uint64_t held = session.ledger.BytesOn(thread.event.vendor, thread.event.device);
    shortage.total_bytes = std::min(shortage.total_bytes, *budget);
    shortage.free_bytes = std::min(shortage.free_bytes, *budget - std::min(*budget, held));
  }
  if (call.on_host) pending.oom.call.memory = log::Memory::kPinned;
  const auto holders = session.ledger.accounts().FindHolders(pending.oom, shortage);
  if (pending.slot == nullptr) {
    const auto slots = session.writer.ooms();
    const auto free = std::ranges::find(slots, kEmpty, &log::Oom::state);
    if (free != slots.end()) pending.slot = &*free;
  }
  if (pending.slot == nullptr) return;
  const size_t index = pending.slot - session.writer.ooms().data();
  session.ledger.accounts().Store(index, shortage);
  session.tensors.StoreShortage(index, pending.oom, 0, holders);
  Store(*pending.slot, pending.oom);
}

void NoteAllocation(Session& session, const Call& call, ThreadState& thread) {
  const auto pending = FindPending(thread, call);
  if (pending == thread.pending_ooms.end() || !IsRetry(*pending, call, thread)) return;
  {
    const std::lock_guard lock(session.mutex);
    if (pending->slot != nullptr && IsStillPending(*pending)) {
      log::Publish(pending->slot->state, kEmpty);
    }
    ++session.writer.header().recovered_ooms;
  }
  session.output.Debug(Cat("a retry recovered a failed ", call.api->name, " of ",
                           HumanBytes(pending->oom.call.bytes)));
  thread.pending_ooms.erase(pending);
}

void NoteOtherCall(Session& session, const Call& call, ThreadState& thread) {
  const log::Event& event = thread.event;
  if (event.status == kSuccess) return NoteAllocation(session, call, thread);
  // The one repeats an earlier call's error, and the other runs out of addresses.
  if (event.status == kOutOfMemory && event.op != Op::kLastError &&
      !Contains(call.api->name, "AddressReserve")) {
    NoteFailure(session, call, thread, {log::OomOutcome::kNoAllocation, {}, {}, true});
  }
}

void NoteThrow(Session& session, const Call& call, ThreadState& thread, log::OomOutcome outcome) {
  const auto found = FindPending(thread, call);
  if (found == thread.pending_ooms.end()) return;
  PendingOom pending = *found;
  thread.pending_ooms.erase(found);
  pending.oom.outcome = outcome;
  Settle(session, thread, pending);
}

void GiveUpOnRetries(Session& session, ThreadState& thread) {
  for (const PendingOom& pending : std::exchange(thread.pending_ooms, {})) {
    Settle(session, thread, pending);
  }
}

void GiveUpOnAllRetries(Session& session, ThreadState& thread) {
  GiveUpOnRetries(session, thread);
  std::unique_lock lock(session.mutex);
  for (log::Oom& slot : session.writer.ooms()) {
    if (slot.state == kPending) thread.pending_ooms.push_back({0, nullptr, slot, &slot});
  }
  lock.unlock();
  GiveUpOnRetries(session, thread);
}

}  // namespace gpuguard::preload
