// What the public header and the Python package call.

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>

#include "gpuguard/gpuguard.h"
#include "preload/engine/engine.h"
#include "preload/engine/process.h"
#include "preload/verdict/finding_list.h"
#include "preload/verdict/listeners.h"

namespace gpuguard::preload {
namespace {

constinit pthread_once_t key_once = PTHREAD_ONCE_INIT;
constinit std::optional<pthread_key_t> labelled_key;

// Gives zero or null if the engine is off, or has been interrupted by the caller's signal handler.
template <class Work>
auto IfEnabled(Work work) noexcept {
  decltype(work()) result{};
  if (IsEnabled()) Shielded([&] { result = work(); });
  return result;
}

template <class Work>
void WithScopes(Work work) noexcept {
  if (IsEnabled()) Shielded([&] { work(OpenScopes()); });
}

uint32_t ThreadId() { return static_cast<uint32_t>(syscall(SYS_gettid)); }

// A thread may have labels and make no GPU call, so the engine's own key does not see it end.
uint32_t LabelledThread() {
  pthread_once(&key_once, [] {
    const auto end = [](void* /*value*/) {
      WithScopes([](Scopes& scopes) { scopes.EndThread(ThreadId()); });
    };
    if (pthread_key_t key{}; pthread_key_create(&key, end) == 0) labelled_key = key;
  });
  if (labelled_key) pthread_setspecific(*labelled_key, &labelled_key);
  return ThreadId();
}

std::string_view TextOr(const char* text, std::string_view fallback) {
  return text != nullptr ? text : fallback;
}

gpuguard_scope BeginLabel(const char* text) {
  return IfEnabled([=] { return OpenScopes().BeginLabel(LabelledThread(), TextOr(text, "")); });
}

void SetLabel(const char* text) {
  WithScopes([=](Scopes& scopes) { scopes.SetStep(LabelledThread(), TextOr(text, "")); });
}

template <Scopes::Mode kMode>
gpuguard_scope BeginBlock(const char* selector) {
  return IfEnabled([=] { return OpenScopes().BeginBlock(kMode, TextOr(selector, "1")); });
}

void End(gpuguard_scope scope) {
  if ((scope & kListenerScope) != 0) return RemoveListener(scope);
  WithScopes([=](Scopes& scopes) { scopes.End(scope); });
}

gpuguard_finding* ReadFindings() {
  return IfEnabled([]() -> gpuguard_finding* {
    Engine* engine = RunningEngine();
    return engine != nullptr ? ListFindings(engine->session, ThisThread(*engine)) : nullptr;
  });
}

const char* LogPath() {
  const Engine* engine = RunningEngine();
  const bool exists = engine != nullptr && !engine->session.file.path().empty();
  return exists ? engine->session.file.path().c_str() : nullptr;
}

// It runs before the destructors of what the program had made when it gave us the callback.
void EndListenerAtExit(int /*status*/, void* scope) {
  SettleFindings(true, false);
  RemoveListener(reinterpret_cast<gpuguard_scope>(scope));
}

gpuguard_scope OnFinding(gpuguard_finding_callback callback, void* data, int needs_gil) {
  if (callback == nullptr) return 0;
  return IfEnabled([=] {
    const gpuguard_scope scope = AddListener(callback, data, needs_gil != 0);
    // By then Python is gone, so it sees to this itself.
    if (needs_gil == 0) on_exit(EndListenerAtExit, reinterpret_cast<void*>(scope));
    return scope;
  });
}

void SettleForProgram(int exiting, int dies_of_oom) {
  SettleFindings(exiting != 0, dies_of_oom != 0);
}

constexpr gpuguard_detail_calls kCalls = {2,
                                          BeginLabel,
                                          SetLabel,
                                          BeginBlock<Scopes::Mode::kSync>,
                                          BeginBlock<Scopes::Mode::kMarkers>,
                                          End,
                                          ReadFindings,
                                          FreeFindings,
                                          LogPath,
                                          OnFinding,
                                          SettleForProgram};

}  // namespace
}  // namespace gpuguard::preload

extern "C" const gpuguard_detail_calls* gpuguard_calls() {
  return gpuguard::preload::IsEnabled() ? &gpuguard::preload::kCalls : nullptr;
}
