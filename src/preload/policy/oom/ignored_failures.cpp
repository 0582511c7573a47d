#include "preload/policy/oom/ignored_failures.h"

#include <algorithm>

#include "base/clock.h"
#include "base/host_memory.h"
#include "base/large_stack.h"
#include "base/loader.h"
#include "base/status.h"
#include "base/text.h"
#include "model/pointers.h"
#include "preload/policy/oom/oom_rule.h"
#include "preload/record/check_api.h"
#include "preload/record/gpu.h"
#include "preload/record/refusal.h"
#include "preload/throw/result_use.h"
#include "preload/verdict/names.h"

namespace gpuguard::preload {
namespace {

using log::Memory;
using unwind::Source;

constexpr size_t kMostFailures = 32;
constexpr size_t kDeepestCaller = 24;
// Real addresses begin somewhere above, however large the request was.
constexpr uint64_t kFurthestOffset = uint64_t{1} << 40;

bool GivesPointer(const Call& call) {
  return call.out != nullptr && (call.memory == Memory::kDevice || call.memory == Memory::kPool ||
                                 call.memory == Memory::kManaged || call.memory == Memory::kPinned);
}

bool IsOffsetFrom(Address base, Address value, const log::Event& failure) {
  return value > base && value - base <= std::min(failure.bytes, kFurthestOffset);
}

// A helper's local variable has the same address at each call, and is a new one each time.
bool FillsSameVariable(const unwind::Snapshot& failure, const Call& call) {
  if (reinterpret_cast<uintptr_t>(call.out) != failure.variable) return false;
  const auto outer = std::ranges::find_if(
      failure.frames, [&](const unwind::Frame& frame) { return frame.stack > failure.variable; });
  if (outer == failure.frames.begin() || outer == failure.frames.end()) return true;
  return std::ranges::any_of(
      unwind::CaptureFrames(call.caller, 2 * kDeepestCaller), [&](const unwind::Frame& frame) {
        return frame.stack == outer->stack && frame.address == outer->address;
      });
}

// A vendor's own tests of a pointer, as in a copy, tell the program nothing.
unwind::Callee KindOfFunction(std::string_view name) {
  if (ContainsAny(name, {"GetLastError", "PeekAtLastError"})) return unwind::Callee::kLastError;
  const bool is_c = !Contains(name, "(");
  const bool vendors = is_c && StartsWithAny(name, {"cu", "__cu", "libcu", "hip", "__hip", "nccl"});
  return name.empty() || vendors ? unwind::Callee::kOpaque : unwind::Callee::kProgram;
}

}  // namespace

void IgnoredFailures::Add(const Call& call, const ProgramCall& origin, const log::Event& failure,
                          bool told, ThreadState& thread) {
  if (!GivesPointer(call)) return;
  const bool traceable = origin.kind != ProgramCall::kUnknown && !LoaderIsStuck();
  const bool programs_variable = !origin.IsRuntimesOwn(call, call.out);
  unwind::Snapshot snapshot(traceable ? unwind::CaptureFrames(origin.caller, kDeepestCaller)
                                      : std::vector<unwind::Frame>(),
                            reinterpret_cast<uintptr_t>(call.out));
  bool seen = snapshot.frames.empty() || !programs_variable ||
              (told && !unwind::DiscardsResult(snapshot.frames));
  ErrorGetter peek = nullptr;
  if (const bool relinked = call.get_last_error != nullptr;
      !seen && (relinked || origin.kind == ProgramCall::kStaticRuntime)) {
    const uintptr_t runtime = relinked ? reinterpret_cast<uintptr_t>(call.real) : call.caller;
    peek = FindInStaticRuntime(runtime, "cudaPeekAtLastError", thread);
    // A linker may have dropped those that nothing calls.
    seen = peek == nullptr &&
           (relinked || FindInStaticRuntime(runtime, "cudaGetLastError", thread) != nullptr);
  }
  const std::shared_ptr<Failure> added(new Failure{failure, origin.api, thread.serial,
                                                   programs_variable ? *call.out : 0,
                                                   std::move(snapshot), peek, seen});

  const std::lock_guard lock(session_.mutex);
  std::erase_if(failures_, [&](const auto& old) {
    return old->call.site == failure.site && old->snapshot.variable == added->snapshot.variable;
  });
  if (failures_.size() == kMostFailures) failures_.erase(failures_.begin());
  failures_.push_back(added);
  any_ = true;
}

IgnoredFailures::Failures IgnoredFailures::Current() {
  const std::lock_guard lock(session_.mutex);
  return failures_;
}

void IgnoredFailures::AfterCall(const Call& call, const ThreadState& thread) {
  const log::Event& event = thread.event;
  const bool allocated = event.op == Op::kAlloc && event.status == kSuccess;
  if (!any_ || (!allocated && event.op != Op::kLastError)) return;
  for (const auto& failure : Current()) {
    if (!allocated) {
      if (failure->thread == thread.serial && !failure->refused) failure->maybe_seen = true;
      continue;
    }
    // A program that cannot know of the failure is not retrying, and may have kept a copy.
    const bool knows = failure->maybe_seen || failure->refused;
    const bool same_variable = FillsSameVariable(failure->snapshot, call);
    if (same_variable) failure->refilled = true;
    if (knows && (same_variable || event.site == failure->call.site)) {
      const std::lock_guard lock(session_.mutex);
      std::erase(failures_, failure);
      any_ = !failures_.empty();
    }
  }
}

// What the failure left may be an older block that is still good, or a fallback on the host.
bool IgnoredFailures::LeadsNowhere(Address value, const Launch& launch) {
  if (value < kNearNull) return true;
  {
    const std::lock_guard lock(session_.ledger_mutex);
    if (session_.ledger.Containing(value) != nullptr) return false;
  }
  const CheckApi* api = launch.call.gpu->Checks(launch.call);
  const auto located = api != nullptr ? api->Locate(value) : std::nullopt;
  if (located && located->known) return false;
  if (!Residence(value).has_value()) return true;
  return located && api->ReadsHostMemory(launch.thread.event.device) == false;
}

unwind::PointerFlow IgnoredFailures::Trace(const Failure& failure, const Launch& launch) {
  ThreadState& thread = launch.thread;
  const auto frames = thread.Unwind({.caller = FindProgramCall(launch.call, thread).caller});
  std::vector<uintptr_t> addresses;
  for (const KernelWord& word : launch.words) addresses.push_back(word.address);
  std::map<uintptr_t, unwind::Callee> known;
  std::optional<LoadedModule> module;
  const auto classify = [&](uintptr_t function) {
    const auto [entry, fresh] = known.try_emplace(function, unwind::Callee::kOpaque);
    if (!fresh) return entry->second;
    if (!module || function < module->begin || function >= module->end) {
      module = ModuleAt(function);
    }
    if (!module) return entry->second;
    // The symbolizer takes return addresses.
    return entry->second = KindOfFunction(FunctionAt(thread, *module, function + 1));
  };
  unwind::PointerFlow flow;
  RunOnLargeStack(
      [&] { flow = unwind::FollowPointer(failure.snapshot, frames, addresses, classify); });
  return flow;
}

// Reading the error of a refused launch does not count.
bool IgnoredFailures::MayBeSeen(Failure& failure, const ThreadState& thread) {
  if (!failure.maybe_seen && !failure.refused && failure.thread == thread.serial &&
      failure.peek != nullptr && failure.peek() == kSuccess) {
    failure.maybe_seen = true;
  }
  return failure.maybe_seen;
}

const unwind::PointerFlow& IgnoredFailures::FlowTo(const Launch& launch, Failure& failure) {
  const std::pair key(launch.thread.event.site.native, launch.thread.event.kernel);
  std::unique_lock lock(session_.mutex);
  if (const auto known = failure.flows.find(key); known != failure.flows.end()) {
    return known->second;
  }
  lock.unlock();
  unwind::PointerFlow flow;
  flow.maybe_checked = true;
  if (!failure.snapshot.frames.empty() && !LoaderIsStuck()) flow = Trace(failure, launch);
  flow.arguments.resize(launch.words.size(), Source::kUnknown);
  RunOnLargeStack([&] {
    const log::Snapshot log = session_.Freeze(log::Parts::kAll);
    for (size_t i = 0; i < launch.words.size(); ++i) {
      if (flow.arguments[i] == Source::kUnknown &&
          WasNullBefore(log, failure.call.sequence, launch.words[i], launch.thread)) {
        flow.arguments[i] = Source::kOther;
      }
    }
  });
  lock.lock();
  return failure.flows.try_emplace(key, std::move(flow)).first->second;
}

bool IgnoredFailures::IsBad(Failure& failure, const Launch& launch, size_t index) {
  const KernelWord& word = launch.words[index];
  const Address left = failure.left;
  const bool null = word.value == 0 && left == 0;
  const bool near_null = left == 0 && IsOffsetFrom(0, word.value, failure.call);
  const bool garbage = left != 0 && word.value == left;
  const bool near_garbage = left != 0 && IsOffsetFrom(left, word.value, failure.call);
  if (!null && !near_null && !garbage && !near_garbage) return false;

  // A null may be an optional argument, and a word without a type may be a number or padding.
  const bool plainly_bad = word.is_pointer && !null;
  std::unique_lock lock(session_.mutex);
  const bool refused_before = failure.bad_places.contains({launch.thread.event.kernel, index});
  lock.unlock();
  if (refused_before) return LeadsNowhere(word.value, launch);
  if (plainly_bad ? !LeadsNowhere(word.value, launch) : MayBeSeen(failure, launch.thread)) {
    return false;
  }

  const unwind::PointerFlow& flow = FlowTo(launch, failure);
  const Source source = index < flow.arguments.size() ? flow.arguments[index] : Source::kUnknown;
  if (plainly_bad) {
    return near_garbage ? source == Source::kFailedPointer : source != Source::kConstant;
  }
  bool bad = false;
  if (source == Source::kFailedPointer) {
    bad = !flow.checked || (failure.refused && !failure.thrown);
  } else if (source == Source::kUnknown) {
    const bool fits = (null && word.is_pointer) || (garbage && left >= kLowestAddress);
    bad = fits && !flow.checked && !flow.maybe_checked && !failure.thrown &&
          (!failure.refilled || flow.escaped);
  }
  return bad && LeadsNowhere(word.value, launch);
}

Change IgnoredFailures::Refuse(Failure& failure, const Launch& launch, size_t index) {
  const Call& call = launch.call;
  ThreadState& thread = launch.thread;
  const ProgramCall origin = FindProgramCall(call, thread);
  const Ruling ruling = RuleOn(call, origin, OomMode::kThrow, false, thread);
  const bool throws = ruling.outcome == log::OomOutcome::kThrown;
  // A launch that vanished without an error would be worse than one that faults.
  if (!LeaveOutOfMemory(call, thread) && !throws) return {};
  const KernelWord& word = launch.words[index];
  {
    const std::lock_guard lock(session_.mutex);
    failure.bad_places.emplace(thread.event.kernel, index);
  }
  failure.refused = true;
  if (throws) {
    failure.thrown = true;
    thread.refusal = {origin, ruling.catcher, failure.call, failure.api};
  }

  log::Violation violation;
  violation.hint = {.value = word.value,
                    .where = {},
                    .argument = word.argument,
                    .offset = word.offset,
                    .kind = failure.left == 0 ? log::HintKind::kNull : log::HintKind::kUnknown,
                    .in_struct = word.in_struct};
  violation.failure = failure.call;
  violation.thrown = throws ? 1 : 0;
  violations_.ReportRefusal(thread, violation, kOutOfMemory);
  return {.status = kOutOfMemory};
}

Change IgnoredFailures::Decide(const Call& call, ThreadState& thread) {
  // After a fault, the program must get the vendor's own error.
  if (!call.has_kernel || session_.faulted) return {};
  const Launch launch{call, thread, words_.Of(call, thread)};
  const Failures failures = Current();
  for (auto failure = failures.rbegin(); failure != failures.rend(); ++failure) {
    if ((*failure)->call.vendor != call.api->vendor) continue;
    for (size_t index = 0; index < launch.words.size(); ++index) {
      if (IsBad(**failure, launch, index)) return Refuse(**failure, launch, index);
    }
  }
  return {};
}

}  // namespace gpuguard::preload
