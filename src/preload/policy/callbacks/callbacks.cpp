#include "preload/policy/callbacks/callbacks.h"

#include "base/status.h"

namespace gpuguard::preload {

struct WrappedCallback {
  Session& session;
  VectorClock covered;
  Address function;
  Address data;
};

namespace {

// The program's function may throw, so this frame is gone by then.
[[gnu::noinline]] std::pair<Address, Address> Unwrap(Address held, int status) noexcept {
  const std::unique_ptr<WrappedCallback> callback(reinterpret_cast<WrappedCallback*>(held));
  Session& session = callback->session;
  Shielded([&] {
    const std::lock_guard lock(session.mutex);
    // HIP runs callbacks after a fault too, and tells them nothing.
    if (status == kSuccess && !session.faulted && !session.alarm.load())
      session.order.Prove(callback->covered);
  });
  return {callback->function, callback->data};
}

void RunHostFunction(Address held) {
  const auto [function, data] = Unwrap(held, kSuccess);
  reinterpret_cast<void (*)(Address)>(function)(data);
}

void RunStreamCallback(Address stream, int status, Address held) {
  const auto [function, data] = Unwrap(held, status);
  reinterpret_cast<void (*)(Address, int, Address)>(function)(stream, status, data);
}

}  // namespace

void WrapCallback(Session& session, const Call& call, ThreadState& thread, Change& change) {
  // A graph would run it any number of times, and shows the program what its nodes hold. So the
  // vendor must say too that the stream is not being captured.
  if (call.callback == 0 || thread.covered.empty() || !call.gpu->RunsAtOnce(call, StreamOf(call)))
    return;
  thread.callback = new WrappedCallback{session, thread.covered, call.callback, call.callback_data};
  change.callback = call.callback_gets_status ? reinterpret_cast<Address>(&RunStreamCallback)
                                              : reinterpret_cast<Address>(&RunHostFunction);
  change.callback_data = reinterpret_cast<Address>(thread.callback);
}

void AfterQueueingCallback(ThreadState& thread) {
  const WrappedCallback* callback = std::exchange(thread.callback, nullptr);
  // After a fault it may have been queued all the same.
  if (thread.event.status != kSuccess && !IsSticky(thread.event.vendor, thread.event.status))
    delete callback;
}

}  // namespace gpuguard::preload
