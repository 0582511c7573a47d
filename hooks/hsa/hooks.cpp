// The hooks on the HSA runtime, which lies beneath HIP. It reports a memory fault to the handlers
// that were registered with it, and a trap to the handler of the queue; HIP returns neither.

#include <atomic>
#include <cerrno>
#include <new>

#include "base/loader.h"
#include "hooks/hip/fault.h"
#include "hooks/hip/parameters.h"
#include "hooks/hsa/abi.h"
#include "hooks/hsa/waits.h"
#include "hooks/library.h"
#include "hooks/side_hook.h"
#include "preload/engine/engine.h"

namespace gpuguard::hooks {
namespace {

using enum log::AlarmCause;

// `runtime` is any function of the library that owns the agent.
uint64_t PciAddressOf(Address agent, const void* runtime) {
  int (*get_info)(Address, int, void*) = nullptr;
  BindBeside(runtime, "hsa_agent_get_info", get_info);
  uint32_t domain = 0;
  uint32_t address = 0;
  const bool known = get_info != nullptr &&
                     get_info(agent, hsa::kAgentPciDomain, &domain) == hsa::kSuccess &&
                     get_info(agent, hsa::kAgentPciAddress, &address) == hsa::kSuccess;
  return known ? uint64_t{domain} << 16 | (address & 0xffff) : uint64_t{1} << 63;
}

log::Alarm AlarmOf(const hsa::Event& event) {
  log::Alarm alarm;
  if (event.type == hsa::kHardwareEvent) {
    alarm.code = event.reset.cause;
    alarm.cause = (event.reset.cause & hsa::kResetForEcc) != 0 ? kEcc : kReset;
  }
  if (event.type != hsa::kMemoryFaultEvent) return alarm;
  alarm.code = event.memory.reasons;
  const auto has = [&](uint32_t reasons) { return (alarm.code & reasons) != 0; };
  alarm.cause = has(hsa::kReasonDramEcc | hsa::kReasonSramEcc) ? kEcc
                : has(hsa::kReasonHang)                        ? kReset
                                                               : kMemoryFault;
  if (alarm.cause != kMemoryFault) return alarm;
  alarm.address = event.memory.address;
  alarm.flags = log::kHasAddress | (has(hsa::kReasonImprecise) ? log::kImprecise : 0) |
                (has(hsa::kReasonReadOnly) ? log::kReadOnly : 0);
  return alarm;
}

log::Alarm AlarmOf(int queue_status) {
  log::Alarm alarm;
  alarm.code = queue_status;
  alarm.cause = queue_status == hsa::kException            ? kTrap
                : queue_status == hsa::kBeyondAperture     ? kBeyondAperture
                : queue_status == hsa::kIllegalInstruction ? kIllegalInstruction
                : queue_status == hsa::kMemoryFault        ? kMemoryFault
                // The status of a halted, failing or vanished GPU.
                : queue_status == hsa::kError ? kReset
                                              : kQueueError;
  return alarm;
}

// Unless some handler returns success, the runtime prints its message and aborts.
int OnEvent(const hsa::Event* event, void* runtime) {
  const log::Alarm alarm = AlarmOf(*event);
  const bool claimed =
      alarm.cause != kNone && HandleAlarm(alarm, PciAddressOf(event->agent, runtime));
  return claimed ? hsa::kSuccess : hsa::kError;
}

// The error handler that HIP passed for its queues, one for each GPU. Never removed.
struct QueueOwner {
  hsa::QueueHandler handler;
  void* data;
  Address agent;
  const void* runtime;
  QueueOwner* next = nullptr;
};

QueueOwner* Remember(const QueueOwner& wanted) {
  static constinit std::atomic<QueueOwner*> owners = nullptr;
  for (QueueOwner* owner = owners; owner != nullptr; owner = owner->next) {
    if (owner->handler == wanted.handler && owner->data == wanted.data &&
        owner->agent == wanted.agent && owner->runtime == wanted.runtime) {
      return owner;
    }
  }
  auto* owner = new (std::nothrow) QueueOwner(wanted);
  while (owner != nullptr && !owners.compare_exchange_weak(owner->next, owner)) {
  }
  return owner;
}

// HIP's own handler is what aborts.
void OnQueueError(int status, Address queue, void* data) {
  const auto& owner = *static_cast<const QueueOwner*>(data);
  const bool claimed = status != hsa::kSuccess && status != hsa::kBreak &&
                       HandleAlarm(AlarmOf(status), PciAddressOf(owner.agent, owner.runtime));
  if (!claimed) owner.handler(status, queue, owner.data);
}

bool LiesInHip(uintptr_t code) {
  const auto object = ObjectAt(code);
  const void* function = LookupBeside(reinterpret_cast<void*>(code), "hipGetDevice");
  return object && function != nullptr && object->Maps(reinterpret_cast<uintptr_t>(function));
}

}  // namespace

// Now, so that ours comes before the handler with which ROCm 7 starts to return the error. The
// runtime forgets its handlers when it shuts down, and a second call of ours is only an echo.
SIDE_HOOK(int, hsa_init, "ROCR_1")() {
  const auto real = REAL(hsa_init);
  const int status = real != nullptr ? real() : hsa::kError;
  if (status != hsa::kSuccess || !preload::IsEnabled()) return status;
  const int saved_errno = errno;
  int (*add_handler)(hsa::EventHandler, void*) = nullptr;
  BindBeside(reinterpret_cast<void*>(real), "hsa_amd_register_system_event_handler", add_handler);
  // `real` may be another interposer's, which has none of the rest.
  if (add_handler == nullptr) {
    add_handler = reinterpret_cast<decltype(add_handler)>(
        InAnyLibrary("hsa_amd_register_system_event_handler", ""));
  }
  if (auto* runtime = reinterpret_cast<void*>(add_handler)) {
    add_handler(OnEvent, runtime);
    NoteRuntimeStarted(runtime);
  }
  errno = saved_errno;
  return status;
}

SIDE_HOOK(int, hsa_shut_down, "ROCR_1")() {
  const auto real = REAL(hsa_shut_down);
  NoteRuntimeStopping();
  return real != nullptr ? real() : hsa::kError;
}

SIDE_HOOK(int, hsa_queue_create, "ROCR_1")
(Address agent, uint32_t size, uint32_t type, hsa::QueueHandler handler, void* data,
 uint32_t private_bytes, uint32_t group_bytes, Address* out) {
  const auto real = REAL(hsa_queue_create);
  if (real == nullptr) return hsa::kError;
  // The caller may be another interposer, so a handler inside HIP also marks the queue as HIP's.
  const bool of_hip = preload::IsEnabled() &&
                      (LiesInHip(reinterpret_cast<uintptr_t>(handler)) || LiesInHip(CALLER()));
  QueueOwner* owner = of_hip && handler != nullptr
                          ? Remember({handler, data, agent, reinterpret_cast<void*>(real)})
                          : nullptr;
  const int status = real(agent, size, type, owner != nullptr ? OnQueueError : handler,
                          owner != nullptr ? owner : data, private_bytes, group_bytes, out);
  if (status != hsa::kSuccess || !preload::IsEnabled()) return status;
  if (of_hip) {
    NoteQueue(*out);
  } else {
    NoteForeignQueue();
  }
  return status;
}

SIDE_HOOK(int, hsa_queue_destroy, "ROCR_1")(Address queue) {
  const auto real = REAL(hsa_queue_destroy);
  ForgetQueue(queue);
  return real != nullptr ? real(queue) : hsa::kError;
}

SIDE_HOOK(uint64_t, hsa_queue_load_read_index_scacquire, "ROCR_1")(Address queue) {
  const auto real = REAL(hsa_queue_load_read_index_scacquire);
  return ReadIndexFor(queue, real != nullptr ? real(queue) : 0);
}

SIDE_HOOK(int, hsa_signal_create, "ROCR_1")
(int64_t value, uint32_t count, const Address* consumers, Address* out) {
  const auto real = REAL(hsa_signal_create);
  const int status = real != nullptr ? real(value, count, consumers, out) : hsa::kError;
  if (status == hsa::kSuccess) NoteSignal(*out, value);
  return status;
}

SIDE_HOOK(int, hsa_amd_signal_create, "ROCR_1")
(int64_t value, uint32_t count, const Address* consumers, uint64_t attributes, Address* out) {
  const auto real = REAL(hsa_amd_signal_create);
  const int status = real != nullptr ? real(value, count, consumers, attributes, out) : hsa::kError;
  if (status == hsa::kSuccess) NoteSignal(*out, value);
  return status;
}

SIDE_HOOK(int, hsa_signal_destroy, "ROCR_1")(Address signal) {
  const auto real = REAL(hsa_signal_destroy);
  ForgetSignal(signal);
  return real != nullptr ? real(signal) : hsa::kError;
}

SIDE_HOOK(int, hsa_code_object_reader_create_from_memory, "ROCR_1")
(const char* file, size_t size, void* reader) {
  const auto real = REAL(hsa_code_object_reader_create_from_memory);
  const int status = real != nullptr ? real(file, size, reader) : hsa::kError;
  if (status == hsa::kSuccess && preload::IsEnabled()) NoteCodeObject({file, size});
  return status;
}

}  // namespace gpuguard::hooks
