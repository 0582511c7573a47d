#pragma once

#include <type_traits>

#include "base/status.h"
#include "hooks/cuda/coredump.h"
#include "hooks/cuda/fence_hooks.h"
#include "hooks/cuda/gpu.h"
#include "hooks/cuda/static_texts.h"
#include "hooks/describer.h"
#include "hooks/hip/fault.h"
#include "hooks/hip/parameters.h"
#include "hooks/lookup.h"
#include "hooks/provider.h"
#include "hooks/relink.h"
#include "hooks/resize.h"
#include "hooks/row.h"
#include "preload/engine/engine.h"
#include "preload/record/autograd.h"

// The code of every hook. The host's exceptions cross these frames, so they hold plain data only.
namespace gpuguard::hooks {

// Every function that queues a host callback starts so.
template <class... Rest>
void ReplaceCallback(const preload::Change& change, const Address& /*stream*/, Address& function,
                     Address& data, const Rest&... /*rest*/) {
  function = change.callback;
  data = change.callback_data;
}

template <class... Args>
[[gnu::always_inline]] inline int CallChanged(const Call& call, const preload::Change& change,
                                              int (*real)(Args...), Args... args) {
  if (change.status != 0 || change.skip) return change.status;
  if constexpr (Resizable<Args...>) {
    if (change.size != 0) Resize(change.size, args...);
  }
  if constexpr (requires { ReplaceCallback(change, args...); }) {
    if (change.callback != 0) ReplaceCallback(change, args...);
  }
  const int status =
      call.api->vendor == Vendor::kHip ? CallHip(call, real, args...) : real(args...);
  return change.reads_refusal && status == kErrorInvalidValue ? kOutOfMemory : status;
}

inline preload::Gpu& GpuOf(Vendor vendor) { return vendor == Vendor::kHip ? HipGpu() : CudaGpu(); }

// For a call that was made unrecorded, and whose result turns out to matter.
[[gnu::noinline]] inline int RecordAfterwards(const Api& api, void* real, uintptr_t caller,
                                              int status) {
  preload::AfterQuietCall({.api = &api,
                           .gpu = &GpuOf(api.vendor),
                           .real = real,
                           .caller = caller,
                           .frame = reinterpret_cast<uintptr_t>(__builtin_frame_address(0)),
                           .base = reinterpret_cast<uintptr_t>(__builtin_dwarf_cfa())},
                          status);
  return status;
}

template <class... Args>
preload::Attempt AttemptOf(int number, int status, [[maybe_unused]] const Target& target,
                           [[maybe_unused]] Args... args) {
  preload::Attempt attempt{number, status != 0};
  // Integers and pointers go in the same registers, and spare ones do no harm.
  if constexpr (Resizable<Args...> && sizeof...(Args) <= 5 && (std::is_scalar_v<Args> && ...)) {
    attempt.hook = reinterpret_cast<decltype(attempt.hook)>(target.thunk);
    attempt.arguments = {(Address)args...};  // NOLINT(google-readability-casting): of either kind.
  }
  return attempt;
}

template <class... Args>
[[gnu::noinline]] int Intercept(Target&& target, void (*describe)(Describer, Args...),
                                Args... args) {
  const Api& api = *target.api;
  if (target.real == nullptr && target.bindings != nullptr) {
    target.real = Resolve({api.name, target.version, target.bindings}, target.caller);
  }
  if (target.real == nullptr) return kErrorNotInitialized;
  const auto real = reinterpret_cast<int (*)(Args...)>(ThroughFence(api, target.real));
  if (!preload::IsEnabled() && StickyHipError() == 0) return real(args...);

  if (api.op == Op::kProperty || api.op == Op::kInit) {
    const int status = real(args...);
    if (status == 0 && api.op == Op::kInit && api.layer == Layer::kDriver &&
        api.vendor == Vendor::kCuda) {
      AfterCudaInit(target.real);
    }
    if (status != 0 || api.op == Op::kInit) {
      return RecordAfterwards(api, target.real, target.caller, status);
    }
    Call call{.api = &api};
    describe(Describer(call), args...);
    if (call.out_total != nullptr || call.shares) preload::Observe(call);
    return status;
  }

  if (api.op == Op::kLastError && preload::ExpectsNoError() && StickyHipError() == 0) {
    const int status = real(args...);
    return status == 0 ? 0 : RecordAfterwards(api, target.real, target.caller, status);
  }

  Call call;
  call.api = &api;
  call.gpu = &GpuOf(api.vendor);
  call.real = target.real;
  call.get_last_error = target.get_last_error;
  call.caller = target.caller;
  call.frame = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  call.base = reinterpret_cast<uintptr_t>(__builtin_dwarf_cfa());
  call.beneath_runtime = target.beneath_runtime;
  call.resizable = Resizable<Args...>;
  describe(Describer(call), args...);

  if (!IsRecorded(api.op)) {
    // A module's names go first: they lie in the module, and its handles are about to be reused.
    if (api.op == Op::kForgetKernels) preload::Observe(call);
    if (api.op == Op::kForgetKernels && api.vendor == Vendor::kCuda) BeforeCudaUnload(call.address);
    if (api.vendor == Vendor::kHip) BeforeHipModuleCall(call);
    const bool loads =
        api.op == Op::kNameKernel && call.out != nullptr && preload::EnterKernelLoad(call);
    const int status = real(args...);
    if (loads) preload::LeaveKernelLoad();
    if (api.vendor == Vendor::kHip) AfterHipModuleCall(call, status);
    const bool returns_nothing = api.op == Op::kNameKernel && call.out == nullptr;
    if (status != 0 && !returns_nothing) return status;
    if (api.op == Op::kLookUp) {
      WrapFetched(call);
    } else if (api.op == Op::kErrorText) {
      const int error = static_cast<int>(call.address);
      preload::AfterErrorText(error);
      if (call.out != nullptr) {
        *call.out = reinterpret_cast<Address>(
            preload::WithVerdict(api.vendor, error, reinterpret_cast<const char*>(*call.out)));
      }
    } else if (api.op == Op::kBackwardHint) {
      if (!preload::passes_are_announced) preload::AfterBackwardHint(call.frame);
    } else if (api.op != Op::kForgetKernels) {
      preload::Observe(call);
    }
    return status;
  }

  for (int attempt = 1;; ++attempt) {
    preload::Change change;
    const bool entered = preload::Enter(call, change);
    const int status = CallChanged(call, change, real, args...);
    if (!entered) return status;
    if (call.has_kernel && status == 0 && api.vendor == Vendor::kCuda) AfterCudaKernelCall(call);
    const preload::Next next = preload::Leave(call, status);
    if (status != 0 && target.beneath_runtime) AddVerdictToStaticRuntime(target.caller, status);
    if ((api.op == Op::kContextEnd || api.op == Op::kContextRelease) && status == 0 &&
        api.vendor == Vendor::kCuda) {
      AfterCudaContextCall();
    }
    if (next == preload::Next::kRepeat) continue;
    if (next == preload::Next::kReturn) return status;
    if (!preload::OnOutOfMemory(call, AttemptOf(attempt, status, target, args...))) return status;
  }
}

// `Described` if its row has a description.
template <const Api& Of, auto Describe, bool Described>
struct Entry;

template <const Api& Of, class... Args, void (*Describe)(Describer, Args...), bool Described>
struct Entry<Of, Describe, Described> {
  static inline constinit Slots slots{};

  // Frameworks ask for the device and the last error several times for each launch, and a runtime
  // passes each call on to the driver. None of these needs a description.
  [[gnu::always_inline]] static bool NeedsOnlyItsResult() {
    if (Of.vendor == Vendor::kHip && StickyHipError() != 0) return false;
    if (Of.op == Op::kLastError) return preload::ExpectsNoError();
    return (Of.op == Op::kProperty && !Described) || Of.op == Op::kBackwardHint;
  }

  [[gnu::always_inline]] static int CallQuietly(void* real, uintptr_t caller, Args... args) {
    const auto call = reinterpret_cast<int (*)(Args...)>(real);
    if (Of.op == Op::kBackwardHint && preload::passes_are_announced) return call(args...);
    const int status = call(args...);
    if constexpr (Of.op == Op::kBackwardHint) {
      if (status == 0)
        preload::AfterBackwardHint(reinterpret_cast<uintptr_t>(__builtin_dwarf_cfa()));
      return status;
    } else {
      return status == 0 ? 0 : RecordAfterwards(Of, real, caller, status);
    }
  }

  // A fenced block can be freed only through us, also beneath a runtime or once we are off.
  [[gnu::always_inline]] static void* Callee(void* real) {
    constexpr bool kMayBeFenced =
        Of.op == Op::kAlloc || Of.op == Op::kFree || (Of.op == Op::kProperty && Described);
    return kMayBeFenced ? ThroughFence(Of, real) : real;
  }

  template <const Export& Symbol>
  static int Exported(Args... args) {
    const auto caller = reinterpret_cast<uintptr_t>(__builtin_return_address(0));
    void* const real = Recall(*Symbol.bindings, caller);
    if (real != nullptr) [[likely]] {
      if (preload::main_switch == preload::Switch::kOff &&
          (Of.vendor != Vendor::kHip || StickyHipError() == 0)) {
        return reinterpret_cast<int (*)(Args...)>(Callee(real))(args...);
      }
      if (NeedsOnlyItsResult()) return CallQuietly(real, caller, args...);
    }
    return Intercept<Args...>({&Of, real, false, caller, nullptr, Symbol.bindings, Symbol.version},
                              Describe, args...);
  }

  template <size_t Index>
  static int Fetched(Args... args) {
    const auto caller = reinterpret_cast<uintptr_t>(__builtin_return_address(0));
    const uintptr_t slot = slots[Index];
    void* real = reinterpret_cast<void*>(slot & ~kBeneath);
    if (real != nullptr) [[likely]] {
      if (Of.vendor == Vendor::kCuda && IsRecorded(Of.op) &&
          preload::IsNested(reinterpret_cast<uintptr_t>(__builtin_dwarf_cfa()))) {
        if (Of.op == Op::kAlloc && preload::FailsBeneath()) return kOutOfMemory;
        return reinterpret_cast<int (*)(Args...)>(Callee(real))(args...);
      }
      if (NeedsOnlyItsResult()) return CallQuietly(real, caller, args...);
    }
    Target target{&Of, real, (slot & kBeneath) != 0, caller};
    if (Of.op == Op::kAlloc) target.thunk = reinterpret_cast<void*>(&Fetched<Index>);
    return Intercept<Args...>(Target(target), Describe, args...);
  }

  static int Relinked(const relink::Link* link, Args... args) {
    return Intercept<Args...>({&Of, link->real, false, link->caller, link->get_last_error},
                              Describe, args...);
  }

  static Row::Entries Entries(const std::array<const char*, 3>& versions) {
    static_assert(kSlots == 4);
    void* relinked = nullptr;
    if constexpr (Of.op == Op::kAlloc) relinked = reinterpret_cast<void*>(&Relinked);
    return {versions,
            {reinterpret_cast<void*>(&Fetched<0>), reinterpret_cast<void*>(&Fetched<1>),
             reinterpret_cast<void*>(&Fetched<2>), reinterpret_cast<void*>(&Fetched<3>)},
            relinked,
            slots};
  }
};

}  // namespace gpuguard::hooks
