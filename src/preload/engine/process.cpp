#include "preload/engine/process.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <utility>

#include "base/at_start.h"
#include "base/clock.h"
#include "base/forks.h"
#include "base/large_stack.h"
#include "base/loader.h"
#include "base/standard_error.h"
#include "base/text.h"
#include "log/shared_memory.h"
#include "preload/engine/engine.h"
#include "preload/policy/oom/oom.h"
#include "preload/record/bypasses.h"
#include "preload/record/pause.h"
#include "preload/record/recorder.h"
#include "preload/stacks/python.h"
#include "preload/verdict/fault.h"
#include "preload/verdict/listeners.h"
#include "preload/verdict/verdicts.h"

namespace gpuguard::preload {
namespace {

// No lock is taken for a fork. The host's fork handlers run inside ours and may make calls, or wait
// for a thread that is making one, so a ForkDelay can run out; and _Fork and clone run no handlers
// at all. So a child sorts out what it has inherited when it first needs it.

// What a child keeps, unless another thread was changing it at the fork. A hook can run before our
// constructor and after any destructor, so this is made on first use and never destroyed.
struct Inherited {
  bool IsWhole() {
    if (std::try_lock(names.mutex(), blind_spots_mutex) != -1) return false;
    names.mutex().unlock();
    blind_spots_mutex.unlock();
    return true;
  }

  KernelNames names;
  std::mutex blind_spots_mutex;
  std::vector<std::string> blind_spots;
};

// What a child must not keep: the kernel gives it this page as zeros, which is the initial state.
// The parent's engine is abandoned whole, with whatever locks its other threads held.
struct Own {
  std::mutex start_mutex;
  std::atomic<Inherited*> inherited = nullptr;
  std::atomic<Engine*> engine = nullptr;
  std::atomic<Scopes*> scopes = nullptr;
  pid_t pid = 0;
};

constinit std::atomic<Own*> own_page = nullptr;
constinit std::atomic<uint64_t> loaded_ns = 0;
constinit std::atomic<uint64_t> threads = 0;
constinit std::array<std::atomic<bool>, 2> misses_launches{};

// Written under the start mutex, here or in an ancestor.
constinit Inherited* newest_inherited = nullptr;
constinit pthread_key_t thread_key{};
constinit bool has_thread_key = false;

// Keeps it reachable. A host's leak checker does not search that page, and would fail the job.
template <class Object>
Object* Immortal(Object* object) {
  struct Link {
    Object* object;
    Link* older;
  };
  static constinit std::atomic<Link*> newest = nullptr;
  auto* link = new Link{object, nullptr};
  link->older = newest.exchange(link);
  return object;
}

Own& ThisProcess() {
  if (Own* made = own_page) return *made;
  void* page =
      mmap(nullptr, sizeof(Own), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) throw std::bad_alloc();
  madvise(page, sizeof(Own), MADV_WIPEONFORK);
  Own* fresh = new (page) Own;
  Own* first = nullptr;
  if (own_page.compare_exchange_strong(first, fresh)) return *fresh;
  munmap(page, sizeof(Own));
  return *first;
}

Inherited& Shared() {
  Own& own = ThisProcess();
  if (Inherited* known = own.inherited) return *known;
  const std::lock_guard lock(own.start_mutex);
  if (own.inherited == nullptr) {
    own.pid = getpid();
    if (newest_inherited == nullptr || !newest_inherited->IsWhole()) {
      newest_inherited = Immortal(new Inherited);
    }
    own.inherited = newest_inherited;
  }
  return *own.inherited;
}

void AtThreadExit(void* state) {
  Locals().state = nullptr;
  Shielded([state] {
    const std::unique_ptr<ThreadState> thread(static_cast<ThreadState*>(state));
    Engine* engine = RunningEngine();
    if (engine == nullptr || engine != Locals().owner) return;
    engine->watchdog.RemoveThread(*thread);
    EndThread(engine->session, *thread);
  });
}

void AfterForkInChild() {
  // Before Linux 4.14 the page is not wiped.
  if (Own* own = own_page; own != nullptr && own->pid != getpid()) new (own) Own;
  // A signal handler has forked, and may return to code that is writing the parent's log.
  if (Locals().in_engine && Locals().owner != nullptr) Locals().owner->session.file.StandIn();
}

[[gnu::constructor]] void AtLoad() {
  loaded_ns = Now(CLOCK_REALTIME);
  if (!IsEnabled()) return;
  Shielded([] {
    NoteFirstStderr();
    pthread_atfork(nullptr, nullptr, AfterForkInChild);
  });
}

GPUGUARD_AT_START void ReportUnrecovered() {
  Engine* engine = RunningEngine();
  if (engine == nullptr || !IsEnabled()) return;
  Shielded([engine] { GiveUpOnAllRetries(engine->session, ThisThread(*engine)); });
}

GPUGUARD_AT_START void ReportMisuses(bool known_to_succeed) {
  Engine* engine = RunningEngine();
  if (engine == nullptr || !IsEnabled()) return;
  Shielded([=] { engine->misuses.AtExit(ThisThread(*engine), known_to_succeed); });
}

// Destroys nothing: other threads may still make calls.
GPUGUARD_AT_START void CloseLog(std::optional<int> status) {
  constexpr uint64_t kEvidencePatienceNs = 10'000'000'000;
  Engine* engine = RunningEngine();
  if (engine == nullptr) return;
  Shielded([engine, status] {
    Session& session = engine->session;
    AwaitAlarm(session);
    CheckForBypasses();
    engine->watchdog.Settle();
    session.AwaitEvidence(kEvidencePatienceNs);
    {
      const Pause pause(session);
      session.RecordExit(status);
    }
    if (IsEnabled()) {
      const Settings settings = engine->live.settings();
      engine->sync.AtExit(settings.sync);
      engine->markers.AtExit(settings.markers);
      engine->checks.AtExit();
      engine->fence.AtExit();
    }
    const Pause pause(session);
    session.CopyLogToFolder(true);
  });
}

GPUGUARD_AT_START void AfterEveryDestructor(int status, void* /*argument*/) {
  NoteLibrariesEnded();
  ReportUnrecovered();
  ReportMisuses(status == 0);
  CloseLog(status);
}

// The program's libraries are ended after a preload, and may make calls then, even the first of the
// process. A handler that is registered now runs after them; the reports do not wait for it, since
// one of those destructors may crash.
[[gnu::destructor]] void AtExit() {
  ReportUnrecovered();
  ReportMisuses(false);
  if (on_exit(AfterEveryDestructor, nullptr) != 0) CloseLog(std::nullopt);
}

void NoteLimitations(Session& session) {
  if (const std::string version = stacks::UnsupportedPython(); !version.empty()) {
    session.Notice(
        Cat("cannot read the frames of Python ", version, "; call sites are native only"));
  }
}

}  // namespace

void CheckAtExit(int /*status*/, void* /*argument*/) {
  Engine* engine = RunningEngine();
  if (engine == nullptr || !IsEnabled()) return;
  Shielded([engine] { engine->checks.BeforeRuntimesEnd(ThisThread(*engine)); });
}

void SettleFindings(bool exiting, bool dies_of_oom) {
  ReportUnrecovered();
  if (exiting) ReportMisuses(false);
  Engine* engine = RunningEngine();
  if (engine == nullptr || !IsEnabled()) return;
  Shielded([=] {
    if (dies_of_oom) engine->tensor_failures.AtExit(ThisThread(*engine), EXIT_FAILURE);
    AwaitListeners(engine->session);
  });
}

KernelNames& Names() { return Shared().names; }

Scopes& OpenScopes() {
  std::atomic<Scopes*>& scopes = ThisProcess().scopes;
  if (scopes == nullptr) {
    Scopes* none = nullptr;
    scopes.compare_exchange_strong(none, Immortal(new Scopes));
  }
  return *scopes;
}

GPUGUARD_AT_START Engine* RunningEngine() noexcept {
  const Own* own = own_page;
  return own != nullptr ? own->engine.load() : nullptr;
}

GPUGUARD_AT_START bool ReadSwitch() noexcept {
  Shielded([] {
    Switch unread = Switch::kUnread;
    main_switch.compare_exchange_strong(unread, IsSwitchedOn(environ) ? Switch::kOn : Switch::kOff);
  });
  return main_switch != Switch::kOff;
}

Engine* StartEngine() {
  if (Engine* engine = RunningEngine()) return engine;
  Inherited& shared = Shared();
  Own& own = ThisProcess();
  std::unique_lock lock(own.start_mutex);
  if (Engine* engine = own.engine) return engine;
  // Read only now, so that a script can set them after its imports.
  Settings settings = ReadSettings(environ);
  if (!settings.enabled) main_switch = Switch::kOff;
  if (main_switch == Switch::kOff) return nullptr;
  if (!has_thread_key) has_thread_key = pthread_key_create(&thread_key, AtThreadExit) == 0;
  Engine* engine = nullptr;
  RunOnLargeStack(
      [&] { engine = Immortal(new Engine(std::move(settings), shared.names, loaded_ns)); });
  AnnounceLog(engine->session);
  OpenScopes().Attach(engine->session, engine->live);
  {
    const ForkDelay delay;
    const std::lock_guard spots_lock(shared.blind_spots_mutex);
    own.engine = engine;
    for (const std::string& text : shared.blind_spots) {
      engine->session.Notice(text, Verbosity::kInfo);
    }
  }
  lock.unlock();
  RunOnLargeStack([engine] { NoteLimitations(engine->session); });
  return engine;
}

ThreadState& ThisThread(Engine& engine) {
  if (Locals().state != nullptr && Locals().owner == &engine) return *Locals().state;
  // The old state stays until there is a new one, since the thread's key still points to it.
  auto fresh = std::make_unique<ThreadState>();
  BeginThread(engine.session, *fresh);
  delete std::exchange(Locals().state, fresh.release());
  Locals().owner = &engine;
  Locals().state->serial = ++threads;
  Locals().state->id = static_cast<uint32_t>(syscall(SYS_gettid));
  if (has_thread_key) pthread_setspecific(thread_key, Locals().state);
  return *Locals().state;
}

// Without the loggers, which may be what has failed, and without allocating.
void Fail(const char* why) noexcept {
  if (main_switch.exchange(Switch::kOff) == Switch::kOff) return;
  if (Engine* engine = RunningEngine()) {
    log::Publish(engine->session.writer.header().stopped, 1);
    if (engine->session.settings.verbosity == Verbosity::kQuiet) return;
  }
  std::array<char, 200> line{};
  snprintf(line.data(), line.size(),
           "gpuguard: switching off after a failure of its own (%.100s)\n", why);
  const NoCancellation no_cancellation;
  WriteToStderr(line.data());
}

void NoteBlindSpot(Vendor vendor, bool hides_launches, std::string_view text) noexcept {
  if (hides_launches) misses_launches[static_cast<size_t>(vendor)] = true;
  const auto note = [text] {
    Inherited& shared = Shared();
    const ForkDelay delay;
    const std::lock_guard lock(shared.blind_spots_mutex);
    if (std::ranges::find(shared.blind_spots, text) != shared.blind_spots.end()) return;
    shared.blind_spots.emplace_back(text);
    if (Engine* engine = RunningEngine()) engine->session.Notice(text, Verbosity::kInfo);
  };
  if (!Locals().in_engine) {
    Shielded(note);
    return;
  }
  try {
    note();
  } catch (const std::exception& error) {
    Fail(error.what());
  }
}

bool MayMissLaunches(Vendor vendor) noexcept {
  return misses_launches[static_cast<size_t>(vendor)];
}

}  // namespace gpuguard::preload
