#include "preload/policy/fence/fence.h"

#include <algorithm>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "base/loader.h"
#include "base/status.h"
#include "base/text.h"
#include "base/values.h"

namespace gpuguard::preload {
namespace {

// In the order of FenceOutcome, from kNotChosen on.
constexpr std::string_view kWhyNotFenced[] = {
    "not chosen by GPUGUARD_FENCE",
    "of a vendor's library",
    "of a kind that cannot be fenced",
    "of a graph",
    "over the limit on extra memory",
    "refused by the driver",
    "on HIP",
};

// The file's name; empty for the program itself.
std::string CallingLibrary(const Call& call) {
  const auto object = ObjectAt(call.caller - 1);
  return std::string(object ? BaseName(object->name) : "");
}

bool IsPyTorchsAllocator(std::string_view library) { return library.starts_with("libc10_cuda"); }

bool PyTorchCaches() {
  const char* uncached = getenv("PYTORCH_NO_CUDA_MEMORY_CACHING");
  return uncached == nullptr || ParseSwitch(uncached) != true;
}

// These use their own blocks in ways that no user can mend, or share them by ways of their own.
bool KeepsItsOwnBlocks(std::string_view library) {
  return StartsWithAny(library, {"libcublas", "libcudnn", "libcufft", "libcurand", "libcusolver",
                                 "libcusparse", "libnccl", "libnvshmem", "libuct"});
}

// A pool that the program names may be exported, or have a limit.
bool CanBeFenced(const Call& call) {
  return call.memory == log::Memory::kDevice ||
         (call.memory == log::Memory::kPool && !Contains(call.api->name, "FromPool"));
}

}  // namespace

// A freed block stays unmapped for as long as the log can tell whose it was.
FencePolicy::FencePolicy(Session& session, StreamWaiter& sync)
    : session_(session),
      sync_(sync),
      rules_(session.settings.fence),
      memory_(rules_, session.writer.header().sections[log::kFreed].capacity) {
  if (on()) fencing = true;
}

// The answer for a block that is wanted stands unless the hooks do better.
FenceOutcome FencePolicy::Choose(const Call& call, ThreadState& thread) {
  using enum FenceOutcome;
  if (call.memory == log::Memory::kPinned || call.on_host) return kNotAsked;
  if (call.bytes == 0 && call.memory != log::Memory::kIpc) return kNotAsked;
  if (call.api->vendor == Vendor::kHip) return kHip;
  if ((thread.event.flags & log::kCaptured) != 0) return kCaptured;
  if (!CanBeFenced(call)) {
    memory_.DropSpares();
    return kOtherKind;
  }
  FenceRequest& request = thread.fence;
  const std::string library = CallingLibrary(call);
  if (KeepsItsOwnBlocks(library)) return kOfLibrary;
  if (IsPyTorchsAllocator(library) && !call.has_stream) {
    if (PyTorchCaches()) {
      session_.Notice(
          "GPUGUARD_CHECK=fence guards only PyTorch's segments, and not the tensors in them; use "
          "gpuguard run --fence, or set PYTORCH_NO_CUDA_MEMORY_CACHING=1");
    } else {
      request.despite_captures = captured_.capturing();
    }
  }
  if (call.bytes <= rules_.over || call.bytes >= rules_.under ||
      (!rules_.sites.empty() && !chosen_.Match(thread)) || skipped_.Match(thread)) {
    return kNotChosen;
  }
  request.wanted = true;
  request.bytes = call.bytes;
  if (call.has_stream) request.device = thread.event.device;
  return kRefused;
}

void FencePolicy::BeforeFree(const Call& call, ThreadState& thread, Change& change) {
  if (call.api->vendor != Vendor::kCuda || call.address == 0) return;
  if (call.has_stream) {
    thread.fence.stream_is_idle = !session_.faulted && memory_.Find(call.address) &&
                                  sync_.WaitFor(call, thread, thread.event.stream);
    return;
  }
  const bool in_capture =
      captured_.capturing() && IsPyTorchsAllocator(CallingLibrary(call)) && !PyTorchCaches();
  if (!captured_.HoldsBack(call.address, in_capture)) return;
  thread.fence.outcome = FenceOutcome::kCaptured;
  change.skip = true;
}

void FencePolicy::BeforeCall(const Call& call, ThreadState& thread, Change& change) {
  thread.fence = {};
  if (call.api->op == Op::kFree) BeforeFree(call, thread, change);
  if (call.api->op == Op::kAlloc && !session_.faulted) thread.fence.outcome = Choose(call, thread);
}

void FencePolicy::OnReturn(ThreadState& thread) {
  if (thread.fence.outcome == FenceOutcome::kFenced) thread.event.flags |= log::kFenced;
  // The ledger keeps a block whose free is held back.
  if (thread.fence.outcome == FenceOutcome::kCaptured) thread.block = 0;
}

void FencePolicy::AfterAllocation(const Call& call, const ThreadState& thread) {
  const log::Event& event = thread.event;
  const FenceOutcome outcome = thread.fence.outcome;
  if (event.status == kOutOfMemory && (event.flags & log::kInjected) == 0 &&
      memory_.ExtraBytes(event.device) > event.bytes / 8) {
    session_.Notice("fences take a part of the GPU's memory; GPUGUARD_FENCE=extra:SIZE limits it");
  }
  if (event.status != kSuccess) return;
  if (thread.fence.despite_captures) captured_.NoteAllocation(event.address);
  if (outcome == FenceOutcome::kFenced) memory_.SetInLedger(event.address, true);
  if (counts_[static_cast<size_t>(outcome)]++ != 0) return;
  if (outcome == FenceOutcome::kHip) {
    session_.Notice("GPUGUARD_CHECK=fence passes HIP's blocks through; use redzones for them");
  } else if (outcome == FenceOutcome::kOverLimit) {
    session_.Notice(
        "fences have reached their limit on extra memory, so some blocks get none; raise it with "
        "GPUGUARD_FENCE=extra:SIZE, or choose blocks with over:SIZE or site:GLOB");
  } else if (outcome == FenceOutcome::kRefused) {
    session_.Notice(Cat("the driver gave no fence for ", call.api->name, " of ",
                        HumanBytes(event.bytes), ", so such blocks are passed through"));
  }
}

// Mappings outlive a context, and the program's blocks must not.
void FencePolicy::AfterContextEnd() {
  for (const FencedMemory::Block& block : memory_.All()) {
    std::unique_lock lock(session_.ledger_mutex);
    const bool gone = block.in_ledger && session_.ledger.complete() &&
                      session_.ledger.Containing(block.address) == nullptr;
    lock.unlock();
    if (gone) memory_.Release(block.address);
  }
  memory_.DropSpares();
}

// It counts as freed by `call`, which has ended the last graph.
void FencePolicy::FreeHeldBack(Address block, const Call& call, log::Event event) {
  const FenceApi* api = memory_.api();
  const auto fenced = memory_.Find(block);
  if (api == nullptr || api->Free(fenced ? fenced->token : block) != kSuccess) return;
  if (fenced) memory_.Release(block);
  event.op = Op::kFree;
  event.address = block;
  event.status = kSuccess;
  const std::lock_guard lock(session_.ledger_mutex);
  session_.ledger.Record(call, event, {.block = session_.ledger.BlockAt(event)});
}

void FencePolicy::AfterCall(const Call& call, ThreadState& thread) {
  const log::Event& event = thread.event;
  if (event.op == Op::kAlloc) AfterAllocation(call, thread);
  thread.fence = {};
  if (event.vendor != Vendor::kCuda) return;
  for (const Address block : captured_.Follow(call, event)) FreeHeldBack(block, call, event);
  if (event.status != kSuccess) return;
  if (event.op == Op::kContextEnd) return AfterContextEnd();
  memory_.AddDevice(event.device);
}

void FencePolicy::AtExit() {
  if (!on()) return;
  constexpr auto kFirstReason = static_cast<size_t>(FenceOutcome::kNotChosen);
  std::vector<std::string> reasons;
  uint64_t passed = 0;
  for (size_t index = kFirstReason; index < counts_.size(); ++index) {
    const uint64_t count = counts_[index];
    if (count != 0) reasons.push_back(Cat(count, ' ', kWhyNotFenced[index - kFirstReason]));
    passed += count;
  }
  const uint64_t fenced = counts_[static_cast<size_t>(FenceOutcome::kFenced)];
  const bool in_vain = fenced == 0 && passed != counts_[static_cast<size_t>(FenceOutcome::kHip)];
  session_.Notice(
      Cat("GPUGUARD_CHECK=fence guarded ", Count(fenced, "block"),
          passed != 0 ? Cat(", and passed ", passed, " through: ") : "", Join(reasons, ", ")),
      in_vain ? Verbosity::kWarn : Verbosity::kInfo);
}

}  // namespace gpuguard::preload
