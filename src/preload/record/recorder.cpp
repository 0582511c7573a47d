#include "preload/record/recorder.h"

#include <charconv>

#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "preload/record/arguments.h"
#include "preload/record/blind_spots.h"
#include "preload/record/copy_waits.h"
#include "preload/record/host_thread.h"
#include "preload/record/usage_api.h"

namespace gpuguard::preload {
namespace {

using enum Op;

// Asking would overwrite the very error that these calls read, or have just left.
bool MayAskContext(const Call& call) {
  return call.api->op != kLastError && IsRecorded(call.api->op);
}

// Asks the vendor for what a successful allocation's arguments do not say. Its size goes into
// `event`; its device is returned, or -1.
int Measure(const Call& call, log::Event& event) {
  // A pool need not be on its stream's device.
  const bool unsaid = event.memory == log::Memory::kIpc ||
                      (event.memory == log::Memory::kPool && Contains(call.api->name, "FromPool"));
  if (event.op != kAlloc || !unsaid || event.address == 0 || (event.flags & log::kCaptured) != 0) {
    return -1;
  }
  const UsageApi* vendor = call.gpu->Usage(call);
  if (vendor == nullptr) return -1;
  if (event.memory == log::Memory::kIpc) event.bytes = vendor->SizeOf(event.address);
  return vendor->DeviceOf(event.address);
}

// Whether a successful call was the program's last release of a primary context. A runtime's own
// release at exit does not count, so that the log still shows what was held to the end.
bool EndedPrimaryContext(const Call& call) {
  if (call.api->op != kContextRelease || call.device < 0 || call.beneath_runtime) return false;
  const UsageApi* vendor = call.gpu->Usage(call);
  return vendor != nullptr && vendor->PrimaryContextIsGone(call.device);
}

// Two of HIP's launch functions are exported under C++ names.
std::string_view CName(std::string_view symbol) {
  size_t length = 0;
  if (!symbol.starts_with("_Z")) return symbol;
  const char* name = std::from_chars(symbol.begin() + 2, symbol.end(), length).ptr;
  return {name, length};
}

Context ContextOf(const Call& call) {
  const Context current = MayAskContext(call) ? call.gpu->CurrentContext(call) : Context();
  const bool other = call.context != 0 && call.context != current.handle;
  return other ? Context{call.context, -1} : current;
}

// Starts the thread's event afresh.
void StartEvent(const Call& call, ThreadState& thread) {
  thread.caller = call.caller;
  thread.stream = nullptr;
  thread.version = thread.capture = 0;
  thread.covered.clear();
  // Not with braces, which would clear it by a slow string instruction.
  log::Event& event = *new (&thread.event) log::Event;
  event.address = call.address;
  event.source = call.source;
  event.bytes = call.bytes;
  for (size_t axis = 0; axis < event.grid.size(); ++axis) {
    event.grid[axis] = call.grid[axis];
    event.block[axis] = call.block[axis];
  }
  event.thread = thread.id;
  event.flags = call.overlap;
  event.op = IsRecorded(call.api->op) ? call.api->op : kOther;
  event.vendor = call.api->vendor;
  event.memory = call.memory;
}

[[gnu::noinline]] log::Ref StoreApiName(Session& session, const Api& api, ThreadState& thread) {
  return thread.api_names.Add(reinterpret_cast<uintptr_t>(&api),
                              session.writer.heap().AddText(CName(api.name)));
}

log::Ref ApiName(Session& session, const Api& api, ThreadState& thread) {
  const log::Ref* known = thread.api_names.Find(reinterpret_cast<uintptr_t>(&api));
  return known != nullptr ? *known : StoreApiName(session, api, thread);
}

[[gnu::noinline]] void LookUpHandles(Session& session, const Call& call, Context context,
                                     ThreadState& thread) {
  const std::lock_guard lock(session.mutex);
  Locate(session.order, call, context, thread);
}

// Plain work never waits for the lock. If that is taken, the legacy stream's order is left to the
// stream's next work; until then, less is proved.
std::unique_lock<std::mutex> LockOrder(Session& session, const Call& call) {
  return ChangesOrder(call) ? std::unique_lock(session.mutex)
                            : std::unique_lock(session.mutex, std::try_to_lock);
}

[[gnu::noinline]] void BeginInOrder(Session& session, const Call& call, ThreadState& thread) {
  if (const auto lock = LockOrder(session, call)) Begin(session.order, call, thread);
}

[[gnu::noinline]] ContextId EndInOrder(Session& session, const Call& call, ThreadState& thread) {
  const bool copied = call.may_block && thread.event.status == kSuccess;
  const Waited waited = copied ? WhatCopyWaitedFor(session, call) : Waited::kForNothing;
  const auto lock = LockOrder(session, call);
  return lock ? End(session.order, call, thread, waited) : 0;
}

// These are most of the calls that are no work, and they have nothing to do with any stream.
bool IsPlainMemoryCall(const Call& call) {
  return !call.has_stream && (call.api->op == kAlloc || call.api->op == kFree);
}

// Where the peer is not known, access to every GPU is assumed: no kernel is then accused for it.
void SetPeerAccess(Session& session, const Call& call, const log::Event& event) {
  const std::lock_guard lock(session.mutex);
  auto& all = session.writer.header().peers;
  if (event.device < 0 || event.device >= std::ssize(all)) return;
  const int peer = event.op != kPeerAccess ? -1
                   : call.peer >= 0        ? call.peer
                                           : session.order.DeviceOf(event.vendor, call.address);
  const bool known = peer >= 0 && peer < std::ssize(all);
  if (call.grants || event.op != kPeerAccess) {
    all[event.device] |= known ? uint64_t{1} << peer : UINT64_MAX;
  } else if (known) {
    all[event.device] &= ~(uint64_t{1} << peer);
  }
}

[[gnu::noinline]] void UpdateLedger(Session& session, const Call& call, ThreadState& thread,
                                    ContextId ended) {
  const log::Event& event = thread.event;
  // Opening another process's memory may switch peer access on.
  if (event.status == kSuccess &&
      (event.op == kPeerAccess || (event.op == kAlloc && event.memory == log::Memory::kIpc))) {
    SetPeerAccess(session, call, event);
  }
  const std::lock_guard lock(session.ledger_mutex);
  session.ledger.accounts().Advance(std::exchange(thread.steps, {}));
  session.ledger.Record(call, event, {thread.context, thread.capture, thread.block});
  session.ledger.EndContext(ended, event);
}

// The accounts get work in batches, and never make it wait.
[[gnu::noinline]] void PassOnSteps(Session& session, ThreadState& thread) {
  const std::unique_lock lock(session.ledger_mutex, std::try_to_lock);
  if (lock) session.ledger.accounts().Advance(std::exchange(thread.steps, {}));
}

void NoteShape(ThreadState& thread) {
  log::Event& event = thread.event;
  if (event.op == kLaunch && thread.kernel != nullptr && (event.flags & log::kCaptured) == 0) {
    event.flags |= thread.kernel->shapes.Add(event);
  }
}

// The caller holds the buffer's lock.
void StoreArguments(Session& session, ThreadState& thread) {
  log::Event& event = thread.event;
  const auto& [layout, bytes] = thread.arguments;
  if (event.op != kLaunch || layout == log::kNone) return;
  event.details = log::DetailsWriter::ForEvent(
      session.writer.details().Add(thread.buffer->details, event.address, layout, bytes));
}

[[gnu::noinline]] void MeetKernel(Session& session, const Call& call, ThreadState& thread,
                                  bool accepted) {
  const NoCancellation no_cancellation;
  const bool unnamed = thread.kernel == nullptr;
  const bool got_arguments = LearnKernel(session, call, thread, accepted);
  if (unnamed) NoteShape(thread);
  const std::lock_guard lock(thread.buffer->lock);
  if (got_arguments) StoreArguments(session, thread);
  log::EventRing::Update(*thread.buffer, thread.event);
}

// For what only the vendor can tell, once the call has returned.
[[gnu::noinline]] void AskVendor(Session& session, const Call& call, ThreadState& thread) {
  const NoCancellation no_cancellation;
  log::Event& event = thread.event;
  const bool succeeded = event.status == kSuccess;
  if (IsWork(event.op) && !succeeded) {
    const bool own_fault = IsLaunch(event.op) && IsFault(event.vendor, event.op, event.status) &&
                           call.gpu->LaunchesBlock();
    if (!own_fault) event.flags |= log::kNoSuspect;
  }
  if (event.op == kContextEnd || event.op == kContextRelease) session.kernels.ForgetHandles();
  if (succeeded && EndedPrimaryContext(call)) event.op = kContextEnd;
  // The runtime makes a context current during a thread's first call.
  if (thread.context == 0 && event.ordinal == 0 && (succeeded || event.status == kOutOfMemory)) {
    if (const Context context = ContextOf(call); context.handle != 0) {
      LookUpHandles(session, call, context, thread);
      const std::lock_guard lock(thread.buffer->lock);
      // It is queued already, so no marker that has been written since lies ahead of it.
      if (IsWork(event.op) && thread.stream != nullptr && (event.flags & log::kCaptured) == 0) {
        event.ordinal = thread.stream->BeginWork();
      }
      log::EventRing::Update(*thread.buffer, event);
    }
  }
  if (const int device = succeeded ? Measure(call, event) : -1; device >= 0) {
    event.device = static_cast<int16_t>(device);
  }
}

[[gnu::noinline]] void StoreBlindSpots(Session& session) {
  const std::lock_guard lock(session.mutex);
  if (!session.faulted) std::atomic_ref(session.writer.header().fault.blind) |= UnseenWork();
}

}  // namespace

[[gnu::flatten]] void Describe(Session& session, const Call& call, ThreadState& thread) {
  log::Event& event = thread.event;
  const int16_t last_device = event.device;
  if (call.api->op == kFree) session.ledger.Expect(call.address);
  StartEvent(call, thread);
  if (IsLaunch(event.op)) event.launch = ++std::atomic_ref(session.writer.header().launches);
  session.sites.Capture(call, thread);
  RecallKernel(session, call, thread);
  const Context context = ContextOf(call);
  if (!Recall(session.order, call, context, thread)) LookUpHandles(session, call, context, thread);
  if (!MayAskContext(call)) event.device = last_device;
}

[[gnu::flatten]] void RecordEntry(Session& session, const Call& call, ThreadState& thread) {
  log::Event& event = thread.event;
  event.start_ns = thread.clock.Now();
  event.api = ApiName(session, *call.api, thread);
  if (ChangesOrder(call)
          ? !IsPlainMemoryCall(call)
          : thread.stream != nullptr && session.order.LagsImplicitOrder(*thread.stream)) {
    BeginInOrder(session, call, thread);
  }
  if (event.op == kFree) {
    const std::lock_guard lock(session.ledger_mutex);
    thread.block = session.ledger.BlockAt(event);
  }
  NoteShape(thread);
  {
    const std::lock_guard lock(thread.buffer->lock);
    Submit(thread);
    StoreArguments(session, thread);
    session.waits.Enter(thread);
  }
  // Only now: this may load the kernel, and so block as the launch would.
  if (call.has_kernel && thread.layout == nullptr)
    MeetKernel(session, call, thread, thread.must_know_arguments);
}

[[gnu::flatten]] void RecordReturn(Session& session, const Call& call, ThreadState& thread,
                                   int status) {
  log::Event& event = thread.event;
  if (status == kSuccess && call.out != nullptr) {
    event.address = *call.out;
    session.ledger.Expect(event.address);
    if (call.out_pitch != nullptr) event.bytes = *call.out_pitch * call.rows;
    // HIP 5.2's hipMallocAsync reports a failure so.
    if (call.memory == log::Memory::kPool && event.address == 0 && event.bytes != 0) {
      status = kOutOfMemory;
    }
  }
  // The processor's counter may have run a little ahead of the clock.
  event.end_ns = std::max(thread.clock.Now(), event.start_ns);
  event.status = status;
  const bool succeeded = status == kSuccess;
  if (succeeded && call.has_kernel && thread.layout == nullptr)
    MeetKernel(session, call, thread, true);
  if ((!succeeded && status != kNotReady) || thread.context == 0 || event.op == kContextEnd ||
      event.op == kContextRelease || event.memory == log::Memory::kPool ||
      event.memory == log::Memory::kIpc) {
    AskVendor(session, call, thread);
  }
  event.flags |= log::kReturned;

  const bool ordered = ChangesOrder(call) ? !IsPlainMemoryCall(call) : thread.version != 0;
  const ContextId ended = ordered ? EndInOrder(session, call, thread) : 0;
  if (session.ledger.Follows(event) || ended != 0 || event.op == kPeerAccess) {
    UpdateLedger(session, call, thread, ended);
  } else if (succeeded) {
    thread.steps.Add(event);
    if (thread.steps.sum.steps > (IsWork(event.op) ? session.ledger.accounts().slack() : 0))
      PassOnSteps(session, thread);
  }
  if ((UnseenWork() & ~log::Acquire(session.writer.header().fault.blind)) != 0)
    StoreBlindSpots(session);

  const std::lock_guard lock(thread.buffer->lock);
  if (event.ordinal != 0) {
    if (succeeded) thread.stream->accepted_ns.store(event.start_ns, std::memory_order_relaxed);
    session.order.EndWork(*thread.stream);
  }
  session.waits.Return(thread);
}

void RecordWhetherItRan(Session& session, ThreadState& thread, bool ran) {
  log::Event& event = thread.event;
  const std::lock_guard lock(thread.buffer->lock);
  event.flags &= ~log::kMayHaveRun;
  if (ran) {
    event.flags &= ~log::kCaptured;
    event.ordinal = thread.stream->BeginWork();
    session.order.EndWork(*thread.stream);
  }
  log::EventRing::Update(*thread.buffer, event);
}

void RecordOwnEvent(Session& session, ThreadState& thread, log::Event& event) {
  const std::lock_guard lock(thread.buffer->lock);
  session.writer.ring().Append(*thread.buffer, event);
}

void RecordKernelLoad(Session& session, const Call& call, ThreadState& thread) {
  thread.event = {.site = {},
                  .thread = thread.id,
                  .device = thread.event.device,
                  .op = call.api->op,
                  .vendor = call.api->vendor};
  session.sites.Capture(call, thread);
  thread.event.api = session.writer.heap().AddText(call.api->name);
  session.waits.OpenUnrecorded(thread.waits.call, thread.event);
}

void BeginThread(Session& session, ThreadState& thread) {
  const std::lock_guard lock(session.mutex);
  thread.buffer = &session.writer.ring().TakeBuffer();
}

void EndThread(Session& session, ThreadState& thread) {
  session.sites.EndThread(thread);
  session.waits.EndThread(thread);
  PassOnSteps(session, thread);
  const std::lock_guard lock(session.mutex);
  session.order.EndThread(thread.serial);
  thread.buffer->taken = false;
}

}  // namespace gpuguard::preload
