#include "preload/policy/checks/argument_check.h"

#include <algorithm>

#include "base/host_memory.h"
#include "base/large_stack.h"
#include "base/status.h"
#include "base/text.h"
#include "model/pointers.h"
#include "preload/record/blind_spots.h"
#include "preload/record/host_thread.h"
#include "preload/stacks/native.h"
#include "preload/verdict/evidence.h"
#include "preload/verdict/names.h"

namespace gpuguard::preload {
namespace {

using enum log::HintKind;
using log::Memory;

// Larger structs tend to have unused parts, with stale pointers from the host's stack in them.
constexpr size_t kLargestStruct = 64;

bool IsHostMemory(Address address) {
  if (!Residence(address).has_value()) return false;
  return std::ranges::any_of(ReadHostMemory(), [address](const auto& range) {
    return range.first <= address && address < range.second;
  });
}

// Their kernels are full of optional arguments, and of host pointers that they do not follow.
bool IsLibrary(const Kernel& kernel, uintptr_t caller) {
  const auto module = ModuleAt(caller - 1);
  return (module && IsFramework(module->file)) ||
         StartsWithAny(kernel.mangled,
                       {"_ZN2at6native", "_ZN3cub", "_ZN6thrust", "_ZN7rocprim", "_ZN7cutlass"});
}

// A failure that may still be retried counts too: a copy does not give up on it, as a launch does.
const log::Event* UnrecoveredFailure(const ThreadState& thread) {
  const log::Event* newest = thread.checks.unrecovered ? &*thread.checks.unrecovered : nullptr;
  for (const PendingOom& pending : thread.pending_ooms) {
    if (LeavesBadPointer(pending.oom)) newest = &pending.oom.call;
  }
  return newest;
}

bool IsOnGpu(const Call& call, uint16_t side) {
  if (call.api->op == Op::kSet) return true;
  const bool to = side == log::kDestination;
  return (to ? call.to_gpu : call.from_gpu) || Contains(call.api->name, to ? "toD" : "Dto");
}

// The other sides are arrays and symbols.
bool IsPointer(const Call& call, uint16_t side) {
  if (side == log::kDestination)
    return !ContainsAny(call.api->name, {"ToSymbol", "ToArray", "toA"});
  return call.api->op == Op::kCopy &&
         !ContainsAny(call.api->name, {"FromSymbol", "FromArray", "ArrayToArray", "Ato"});
}

}  // namespace

void ArgumentCheck::NoteAllocation(const Call& call, ThreadState& thread) {
  CheckState& state = thread.checks;
  if (thread.event.status == kOutOfMemory && call.out != nullptr) {
    state.failed_out = call.out;
    state.left_by_failure = *call.out;
  } else if (thread.event.status == kSuccess && state.unrecovered &&
             (call.out == state.failed_out || thread.event.site == state.unrecovered->site)) {
    state.unrecovered.reset();
  }
}

ArgumentCheck::Signature& ArgumentCheck::SignatureOf(const ThreadState& thread) {
  const std::pair key(thread.event.kernel, thread.layout);
  std::unique_lock lock(session_.mutex);
  if (const auto known = signatures_.find(key); known != signatures_.end()) return known->second;
  lock.unlock();
  Signature signature;
  RunOnLargeStack([&] {
    signature.parameters =
        ParametersOf(std::string(thread.kernel->mangled), thread.layout->parameters);
    signature.of_library = IsLibrary(*thread.kernel, thread.caller);
  });
  signature.past = std::vector<Past>(signature.parameters.size());
  lock.lock();
  return signatures_.try_emplace(key, std::move(signature)).first->second;
}

ArgumentCheck::Pointer ArgumentCheck::PointerAt(Address value, const Call& call,
                                                const CheckApi& api,
                                                const ThreadState& thread) const {
  const log::Event* failure = UnrecoveredFailure(thread);
  Pointer pointer{
      call, api, {}, failure, failure != nullptr && value == thread.checks.left_by_failure};
  pointer.violation.call = thread.event;
  pointer.violation.layout = thread.arguments.layout;
  pointer.violation.hint.value = value;
  return pointer;
}

bool ArgumentCheck::FindLive(Address address, log::Freed& where) {
  const std::lock_guard lock(session_.ledger_mutex);
  const log::Allocation* block = session_.ledger.Containing(address);
  if (block != nullptr) where.block = *block;
  return block != nullptr;
}

bool ArgumentCheck::FindFreed(Address address, log::Freed& where) {
  const std::lock_guard lock(session_.ledger_mutex);
  const auto table = session_.writer.Table<log::Freed>(log::kFreed);
  for (const log::Freed& freed : table.first(session_.writer.header().sections[log::kFreed].used)) {
    if (address - freed.block.address < freed.block.bytes && freed.sequence > where.sequence) {
      where = freed;
    }
  }
  return where.sequence != 0 && session_.ledger.complete();
}

// The host may have got the address since, and the vendor may have given it to something unseen.
// But a pool keeps what was freed, so the vendor still knows that.
bool ArgumentCheck::IsFreed(Pointer& pointer, const CheckApi::Located& located) {
  log::Hint& hint = pointer.violation.hint;
  log::Freed freed;
  if (!FindFreed(hint.value, freed) || (freed.flags & log::kCaptured) != 0) return false;
  const log::Allocation& block = freed.block;
  const bool in_pool = block.memory == Memory::kPool && located.range.address == block.address &&
                       (block.flags & log::kCaptured) == 0 && !MayMissLaunches(block.vendor);
  if (located.known ? !in_pool : Residence(hint.value) == true || IsHostMemory(hint.value)) {
    return false;
  }
  hint.kind = kFreed;
  hint.where = freed;
  return true;
}

// For a pointer that leads nowhere: whether it is what the failed allocation left, or an index into
// the block that should have been at null.
bool ArgumentCheck::BlameFailure(Pointer& pointer) {
  log::Violation& violation = pointer.violation;
  if (pointer.failure == nullptr) return false;
  const bool from_null =
      violation.hint.value < std::clamp(pointer.failure->bytes, kNearNull, kLowestAddress * 256);
  if (!from_null && !pointer.left_by_failure) return false;
  violation.hint.kind = from_null ? kNull : kUnknown;
  violation.failure = *pointer.failure;
  return true;
}

ArgumentCheck::Answer ArgumentCheck::OnNull(Pointer& pointer, bool typed, bool of_library,
                                            Past& past) {
  // Without a type, only its past tells a null pointer from a zero.
  if (!typed && (pointer.violation.hint.value != 0 || !past.was_pointer)) return Answer::kAllow;
  if (pointer.failure == nullptr) past.was_optional = true;
  if (past.was_optional || !BlameFailure(pointer)) {
    return of_library ? Answer::kAllow : Answer::kWarn;
  }
  return of_library ? Answer::kWarn : Answer::kRefuse;
}

ArgumentCheck::Answer ArgumentCheck::OnLive(Pointer& pointer, const TypedParameter& parameter,
                                            bool of_library) {
  log::Hint& hint = pointer.violation.hint;
  std::unique_lock lock(session_.mutex);
  const auto access = AccessTo(hint.where.block, pointer.violation.call, session_.writer.header());
  lock.unlock();
  if (access == kNoPeerAccess) {
    hint.kind = kNoPeerAccess;
    return Answer::kRefuse;
  }
  hint.kind = kMisalignedForType;
  return AlignmentOf(hint.value) < parameter.alignment && !of_library ? Answer::kWarn
                                                                      : Answer::kAllow;
}

ArgumentCheck::Answer ArgumentCheck::OnStray(Pointer& pointer, bool typed, bool of_library,
                                             Past& past) {
  log::Hint& hint = pointer.violation.hint;
  // It may be the end of a range.
  if (log::Freed before; FindLive(hint.value - 1, before)) return Answer::kAllow;
  const auto located = pointer.api.Locate(hint.value);
  if (!located) return Answer::kAllow;
  if (IsFreed(pointer, *located)) return Answer::kRefuse;
  // Structs are full of host pointers that the kernel never follows.
  if (located->known || hint.in_struct != 0) return Answer::kAllow;

  if (Residence(hint.value).has_value()) {
    const auto reads_host = pointer.api.ReadsHostMemory(pointer.violation.call.device);
    if (reads_host == true || (of_library && past.noted_host.exchange(true))) return Answer::kAllow;
    if (IsHostMemory(hint.value)) {
      hint.kind = kHost;
      if (pointer.left_by_failure) pointer.violation.failure = *pointer.failure;
      return of_library ? Answer::kNote : reads_host ? Answer::kRefuse : Answer::kWarn;
    }
  }
  if (!typed) return Answer::kAllow;
  if (BlameFailure(pointer)) return Answer::kRefuse;
  // Memory from a kernel's own malloc may be unknown even to the vendor.
  hint.kind = kUnknown;
  return of_library ? Answer::kAllow : Answer::kWarn;
}

ArgumentCheck::Answer ArgumentCheck::OnWord(Pointer& pointer, const TypedParameter& parameter,
                                            bool of_library, Past& past) {
  log::Hint& hint = pointer.violation.hint;
  const bool typed = parameter.is_pointer;
  if (hint.value < kNearNull) {
    return hint.in_struct != 0 ? Answer::kAllow : OnNull(pointer, typed, of_library, past);
  }
  if (!typed && hint.value < kLowestAddress) return Answer::kAllow;
  // Where nothing says what an argument is, an address is taken for one.
  const bool is_data = !typed && (hint.in_struct != 0 || !parameter.type.empty());
  Answer answer = Answer::kAllow;
  if (FindLive(hint.value, hint.where)) {
    past.was_pointer = !is_data;
    answer = OnLive(pointer, parameter, of_library);
  } else {
    answer = OnStray(pointer, typed, of_library, past);
  }
  if (!is_data) return answer;
  return of_library || hint.kind == kHost ? Answer::kAllow : std::min(answer, Answer::kWarn);
}

bool ArgumentCheck::Act(Answer answer, const Pointer& pointer, ThreadState& thread) {
  if (answer == Answer::kNote || answer == Answer::kWarn) {
    violations_.Warn(thread, pointer.violation,
                     answer == Answer::kWarn ? Verbosity::kWarn : Verbosity::kInfo);
  }
  return answer == Answer::kRefuse;
}

std::optional<log::Violation> ArgumentCheck::OfLaunch(const Call& call, const CheckApi& api,
                                                      ThreadState& thread) {
  if (thread.kernel == nullptr || thread.layout == nullptr) return std::nullopt;
  Signature& signature = SignatureOf(thread);
  for (size_t index = 0; index < signature.parameters.size(); ++index) {
    const TypedParameter& parameter = signature.parameters[index];
    const std::string_view bytes = parameter.In(thread.arguments.bytes).value_or("");
    const bool is_struct = bytes.size() > sizeof(Address);
    if (bytes.size() > kLargestStruct || (is_struct && signature.of_library)) continue;
    for (size_t at = 0; at + sizeof(Address) <= bytes.size(); at += sizeof(Address)) {
      Pointer pointer = PointerAt(WordIn(bytes.substr(at)), call, api, thread);
      log::Hint& hint = pointer.violation.hint;
      hint.argument = index;
      hint.offset = at;
      hint.in_struct = is_struct ? 1 : 0;
      const Answer answer = OnWord(pointer, parameter, signature.of_library, signature.past[index]);
      if (Act(answer, pointer, thread)) return pointer.violation;
    }
  }
  return std::nullopt;
}

ArgumentCheck::Answer ArgumentCheck::OnOverrun(Pointer& pointer, uint64_t bytes) {
  log::Violation& violation = pointer.violation;
  const log::Allocation& block = violation.hint.where.block;
  const uint64_t room = block.address + block.bytes - violation.hint.value;
  // Mappings can adjoin, and the blocks of graphs can overlap.
  if (bytes <= room || block.memory == Memory::kPhysical || block.memory == Memory::kIpc ||
      (block.flags & log::kCaptured) != 0) {
    return Answer::kAllow;
  }
  violation.excess = bytes - room;
  if (block.memory != Memory::kPinned) return Answer::kRefuse;
  // So can the parts of one buffer that were pinned one by one.
  log::Freed next;
  return FindLive(block.address + block.bytes, next) ? Answer::kAllow : Answer::kWarn;
}

ArgumentCheck::Answer ArgumentCheck::OnRange(Pointer& pointer, uint64_t bytes, bool must_be_gpu) {
  log::Hint& hint = pointer.violation.hint;
  if (FindLive(hint.value, hint.where)) return OnOverrun(pointer, bytes);
  if (!session_.settings.checks.args) return Answer::kAllow;
  if (hint.value < kNearNull) return BlameFailure(pointer) ? Answer::kRefuse : Answer::kWarn;
  // Most are the host's side of a copy.
  if (!must_be_gpu && Residence(hint.value) == true) return Answer::kAllow;
  const auto located = pointer.api.Locate(hint.value);
  if (!located) return Answer::kAllow;
  if (IsFreed(pointer, *located)) return Answer::kRefuse;
  if (located->known) return Answer::kAllow;
  if (!Residence(hint.value).has_value()) {
    hint.kind = kUnknown;
    return BlameFailure(pointer) ? Answer::kRefuse : Answer::kWarn;
  }
  const log::Event& event = pointer.violation.call;
  if (!must_be_gpu || pointer.api.ReadsHostMemory(event.device) != false ||
      !IsHostMemory(hint.value)) {
    return Answer::kAllow;
  }
  hint.kind = kHost;
  // HIP goes by the pointers, whatever direction it was told.
  return event.vendor == Vendor::kHip && event.op == Op::kCopy ? Answer::kWarn : Answer::kRefuse;
}

std::optional<log::Violation> ArgumentCheck::OfTransfer(const Call& call, const CheckApi& api,
                                                        ThreadState& thread) {
  // Of some kinds of copy, only the size is known.
  if (call.bytes == 0 || (call.api->op == Op::kCopy && (call.address | call.source) == 0)) {
    return std::nullopt;
  }
  for (const uint16_t side : {log::kDestination, log::kSource}) {
    if (!IsPointer(call, side)) continue;
    Pointer pointer =
        PointerAt(side == log::kSource ? call.source : call.address, call, api, thread);
    pointer.violation.hint.argument = side;
    if (Act(OnRange(pointer, call.bytes, IsOnGpu(call, side)), pointer, thread)) {
      return pointer.violation;
    }
  }
  return std::nullopt;
}

}  // namespace gpuguard::preload
