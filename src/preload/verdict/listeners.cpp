#include "preload/verdict/listeners.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>

#include "base/clock.h"
#include "base/dl_error.h"
#include "base/text.h"
#include "base/thread.h"
#include "preload/verdict/finding_list.h"

namespace gpuguard::preload {
namespace {

constexpr uint64_t kListenerPatienceNs = 5'000'000'000;

// Entries are never removed, so no lock is needed that a fork could leave held.
struct Listener {
  gpuguard_finding_callback callback;
  void* data;
  bool needs_gil;
  std::atomic<bool> ended = false;
  std::atomic<Listener*> next = nullptr;
};

struct GilCalls {
  void* (*attached_state)();
  void* (*own_state)();
  void* (*release)();
  void (*restore)(void*);
};

constinit std::atomic<Listener*> first_listener = nullptr;
constinit std::atomic<const GilCalls*> gil_calls = nullptr;
constinit std::atomic<int> deliveries = 0;
constinit std::atomic<uint64_t> deliveries_due_ns = 0;
[[gnu::tls_model("initial-exec")]] constinit thread_local bool delivers = false;

template <class Test>
bool AnyListener(Test test) {
  for (Listener* one = first_listener; one != nullptr; one = one->next) {
    if (!one->ended && test(*one)) return true;
  }
  return false;
}

template <class Function>
bool FindInPython(const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
  return function != nullptr;
}

// PyGILState_Check would say yes on every thread once there has been a second interpreter.
void FindGilCalls() {
  const DlErrorKeeper keeper;
  GilCalls calls{};
  if ((FindInPython("PyThreadState_GetUnchecked", calls.attached_state) ||
       FindInPython("_PyThreadState_UncheckedGet", calls.attached_state)) &&
      FindInPython("PyGILState_GetThisThreadState", calls.own_state) &&
      FindInPython("PyEval_SaveThread", calls.release) &&
      FindInPython("PyEval_RestoreThread", calls.restore)) {
    gil_calls = new GilCalls(calls);
  }
}

bool HoldsGilThatIsNeeded() {
  const GilCalls* calls = gil_calls;
  if (calls == nullptr || !AnyListener([](const Listener& one) { return one.needs_gil; })) {
    return false;
  }
  const void* attached = calls->attached_state();
  return attached != nullptr && attached == calls->own_state();
}

// Python ends a thread that wants its lock too late by unwinding it, so there is no cleanup here.
void* Deliver(void* data) {
  auto* finding = static_cast<gpuguard_finding*>(data);
  delivers = true;
  for (Listener* one = first_listener; one != nullptr; one = one->next) {
    if (!one->ended) one->callback(finding, one->data);
  }
  FreeFindings(finding);
  --deliveries;
  return nullptr;
}

}  // namespace

gpuguard_scope AddListener(gpuguard_finding_callback callback, void* data, bool needs_gil) {
  if (needs_gil && gil_calls == nullptr) FindGilCalls();
  if (first_listener == nullptr) {
    pthread_atfork(nullptr, nullptr, [] { deliveries = delivers ? 1 : 0; });
  }
  auto* listener = new Listener{callback, data, needs_gil};
  std::atomic<Listener*>* end = &first_listener;
  for (Listener* taken = nullptr; !end->compare_exchange_strong(taken, listener); taken = nullptr) {
    end = &taken->next;
  }
  return kListenerScope | reinterpret_cast<uintptr_t>(listener);
}

void RemoveListener(gpuguard_scope scope) noexcept {
  for (Listener* one = first_listener; one != nullptr; one = one->next) {
    if (scope == (kListenerScope | reinterpret_cast<uintptr_t>(one))) one->ended = true;
  }
}

bool HasListeners() noexcept {
  return AnyListener([](const Listener& /*one*/) { return true; });
}

bool IsListenerThread() noexcept { return delivers; }

void TellListeners(Session& session, gpuguard_finding* finding) {
  deliveries_due_ns = Now(CLOCK_MONOTONIC) + kListenerPatienceNs;
  ++deliveries;
  if (const auto thread = StartThread(Deliver, finding)) {
    pthread_detach(*thread);
    return;
  }
  --deliveries;
  FreeFindings(finding);
  session.Notice("cannot start a thread for the on_finding callbacks");
}

void AwaitListeners(Session& session) {
  if (delivers || HoldsUpListeners()) return;
  // Later findings put the time off, but not for those who are waiting already.
  const uint64_t due_ns = deliveries_due_ns;
  const uint64_t now = Now(CLOCK_MONOTONIC);
  for (const Deadline deadline(due_ns > now ? due_ns - now : 0); deliveries != 0;) {
    if (deadline.Pause()) continue;
    return session.Notice(Cat("an on_finding callback has not returned after ",
                              HumanDuration(kListenerPatienceNs), "; going on without it"));
  }
}

bool HoldsUpListeners() noexcept { return deliveries != 0 && HoldsGilThatIsNeeded(); }

void* GiveGilToListeners() noexcept {
  return HoldsGilThatIsNeeded() ? gil_calls.load()->release() : nullptr;
}

void TakeBackGil(void* state) noexcept {
  if (state != nullptr) gil_calls.load()->restore(state);
}

}  // namespace gpuguard::preload
