#include "hooks/hip/fault.h"

#include <sys/resource.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <vector>

#include "base/status.h"
#include "hooks/hsa/waits.h"
#include "hooks/library.h"
#include "preload/engine/engine.h"
#include "preload/engine/process.h"
#include "preload/verdict/fault.h"

namespace gpuguard::hooks {
namespace {

using log::FaultAction;

constexpr int kEccError = 214;
constexpr int kIllegalAddress = 700;
constexpr int kLaunchFailure = 719;
// From this version on, HIP can turn a fault into a sticky error by itself.
constexpr int kHip7 = 70'000'000;

struct Facts {
  int version = 0;
  std::vector<uint64_t> gpus;  // Their PCI addresses, by HIP's numbers.
};

constinit std::atomic<const Facts*> facts = nullptr;
constinit std::atomic<bool> foreign_queues = false;

bool WantsError() {
  const preload::Engine* engine = preload::RunningEngine();
  return engine != nullptr && engine->session.settings.hip_fault == HipFault::kError;
}

uint64_t PciAddressIn(const char* text) {
  std::array<unsigned, 4> parts{};
  // NOLINTNEXTLINE(cert-err34-c): a field that overflows matches no GPU.
  if (sscanf(text, "%x:%x:%x.%x", &parts[0], &parts[1], &parts[2], &parts[3]) != 4) {
    return UINT64_MAX;
  }
  return uint64_t{parts[0]} << 16 | parts[1] << 8 | parts[2] << 3 | parts[3];
}

// HIP's numbers are not the HSA runtime's, since HIP_VISIBLE_DEVICES hides and reorders.
int DeviceAt(uint64_t pci) {
  const Facts* known = facts;
  if (known == nullptr) return -1;
  // Older versions of HIP give every GPU the function 0.
  for (const int ignored_bits : {0, 3}) {
    int found = -1;
    int matches = 0;
    for (int device = 0; device < std::ssize(known->gpus); ++device) {
      if (known->gpus[device] >> ignored_bits != pci >> ignored_bits) continue;
      found = device;
      ++matches;
    }
    if (matches == 1) return found;
  }
  return -1;
}

// By the rule in HIP's source.
FaultAction FaultActionOnHip7() {
  const char* skip = getenv("HIP_SKIP_ABORT_ON_GPU_ERROR");
  // NOLINTNEXTLINE(cert-err34-c): HIP reads it so.
  if (skip != nullptr && std::strcmp(skip, "true") != 0 && atoi(skip) == 0) {
    return FaultAction::kAbortByVariable;
  }
  rlimit core{};
  const bool dumps = getrlimit(RLIMIT_CORE, &core) == 0 && core.rlim_cur != 0;
  return dumps ? FaultAction::kAbortForCoreFile : FaultAction::kErrorFromRocm;
}

FaultAction ChooseFaultAction() {
  if (StickyHipError() != 0) return FaultAction::kError;
  const preload::Engine* engine = preload::RunningEngine();
  if (engine != nullptr && engine->session.settings.exit_on.fault) return FaultAction::kExit;
  const Facts* known = facts;
  if (known != nullptr && known->version >= kHip7) return FaultActionOnHip7();
  if (!WantsError()) return FaultAction::kAbort;
  if (foreign_queues) return FaultAction::kAbortForOtherQueues;
  // Hooks that have been switched off would not return the error.
  return preload::IsEnabled() && PrepareToEndWaits() ? FaultAction::kError
                                                     : FaultAction::kAbortForLackOfMeans;
}

int StatusOf(log::AlarmCause cause) {
  using enum log::AlarmCause;
  if (cause == kEcc) return kEccError;
  return cause == kMemoryFault || cause == kBeyondAperture ? kIllegalAddress : kLaunchFailure;
}

struct Callback {
  Address function;
  Address data;
};

Callback Take(Address held) {
  const Callback callback = *reinterpret_cast<Callback*>(held);
  delete reinterpret_cast<Callback*>(held);
  return callback;
}

// As on CUDA, a host function is skipped after a fault, and a callback is given the error.
void RunHostFunction(Address held) {
  const auto [function, data] = Take(held);
  if (StickyHipError() == 0) reinterpret_cast<void (*)(Address)>(function)(data);
}

void RunCallback(Address stream, int status, Address held) {
  const auto [function, data] = Take(held);
  const int error = StickyHipError();
  reinterpret_cast<void (*)(Address, int, Address)>(function)(stream, error != 0 ? error : status,
                                                              data);
}

template <class Runner, class... Rest>
int SubmitThrough(Runner runner, const Call& call, int (*real)(Address, Address, Address, Rest...),
                  Address stream, Address function, Address data, Rest... rest) {
  const preload::ThreadLocals& locals = preload::Locals();
  // A graph would run it any number of times, and shows the program what its nodes hold.
  const bool wraps = call.api->op == Op::kStreamOther && function != 0 && WantsError() &&
                     preload::OpenFrame() == call.frame &&
                     (locals.state->event.flags & log::kCaptured) == 0;
  const auto held =
      reinterpret_cast<Address>(wraps ? new (std::nothrow) Callback{function, data} : nullptr);
  if (held == 0) return real(stream, function, data, rest...);
  const int status = real(stream, reinterpret_cast<Address>(runner), held, rest...);
  if (status != kSuccess) Take(held);
  return status;
}

}  // namespace

void LearnAboutHip(const void* hip_function) {
  if (facts != nullptr) return;
  int (*get_version)(int*) = nullptr;
  int (*get_count)(int*) = nullptr;
  int (*get_pci_address)(char*, int, int) = nullptr;
  BindBeside(hip_function, "hipRuntimeGetVersion", get_version);
  BindBeside(hip_function, "hipGetDeviceCount", get_count);
  BindBeside(hip_function, "hipDeviceGetPCIBusId", get_pci_address);
  Facts learned;
  int count = 0;
  if (get_version != nullptr) get_version(&learned.version);
  if (get_count != nullptr && get_pci_address != nullptr) get_count(&count);
  for (int device = 0; device < count; ++device) {
    std::array<char, 32> text{};
    get_pci_address(text.data(), text.size() - 1, device);
    learned.gpus.push_back(PciAddressIn(text.data()));
  }
  const bool hip7 = learned.version >= kHip7;
  facts = new Facts(std::move(learned));

  // Said now as well, while the run can still be started again.
  if (const FaultAction action = FaultActionOnHip7();
      hip7 && WantsError() && action != FaultAction::kErrorFromRocm) {
    preload::WarnThatRocmAborts(preload::RunningEngine()->session, action);
  }
}

void NoteForeignQueue() noexcept {
  foreign_queues = true;
  preload::NoteBlindSpot(
      Vendor::kHip, true,
      "a library other than HIP has made an HSA queue; its work is not recorded");
}

bool HandleAlarm(log::Alarm alarm, uint64_t pci) noexcept {
  const int status = StatusOf(alarm.cause);
  alarm.action = ChooseFaultAction();
  preload::OnAlarm(alarm, status, DeviceAt(pci));
  if (alarm.action != FaultAction::kError) return false;
  int none = 0;
  sticky_hip_error.compare_exchange_strong(none, status);
  EndWaits();
  return true;
}

int SubmitToHip(const Call& call, int (*real)(Address, Address, Address), Address stream,
                Address function, Address data) {
  return SubmitThrough(RunHostFunction, call, real, stream, function, data);
}

int SubmitToHip(const Call& call, int (*real)(Address, Address, Address, unsigned), Address stream,
                Address function, Address data, unsigned flags) {
  return SubmitThrough(RunCallback, call, real, stream, function, data, flags);
}

}  // namespace gpuguard::hooks
