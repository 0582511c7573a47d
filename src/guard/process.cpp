#include "guard/process.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>

#include "callsite/native.h"
#include "callsite/python.h"
#include "guard/bypasses.h"
#include "guard/engine.h"
#include "guard/large_stack.h"
#include "guard/oom.h"
#include "guard/values.h"
#include "log/shared_memory.h"
#include "support/clock.h"
#include "support/descriptor.h"
#include "support/text.h"

namespace gpuguard::guard {
namespace {

enum class Switch { kUnread, kOn, kOff };

// What outlives a fork. A hook can run before our constructor and after any destructor, so this is
// made on first use and never destroyed.
struct Inherited {
  KernelNames names;
  std::mutex start_mutex;  // Also guards `blind_spots`.
  std::vector<std::string> blind_spots;
  pthread_key_t thread_key{};
  bool has_thread_key = false;
};

constinit std::atomic<Switch> main_switch = Switch::kUnread;
constinit std::atomic<Inherited*> inherited = nullptr;
constinit std::atomic<Engine*> running = nullptr;
constinit std::atomic<uint64_t> loaded_ns = 0;
constinit std::atomic<uint64_t> threads = 0;
constinit std::array<std::atomic<bool>, 2> misses_launches{};
[[gnu::tls_model("initial-exec")]] constinit thread_local ThreadLocals locals{};

Inherited& Shared() {
  if (Inherited* made = inherited) return *made;
  auto fresh = std::make_unique<Inherited>();
  Inherited* first = nullptr;
  return inherited.compare_exchange_strong(first, fresh.get()) ? *fresh.release() : *first;
}

void EndThread(void* state) {
  locals.state = nullptr;
  Shielded([state] { delete static_cast<ThreadState*>(state); });
}

void BeforeFork() {
  Shared().start_mutex.lock();
  Shared().names.mutex().lock();
}

void AfterFork() {
  Shared().names.mutex().unlock();
  Shared().start_mutex.unlock();
}

// The parent's engine is abandoned whole, with whatever locks its other threads held.
void AfterForkInChild() {
  AfterFork();
  if (const Engine* parent = running.exchange(nullptr)) parent->session.file.Disown();
}

[[gnu::constructor]] void AtLoad() {
  loaded_ns = Now(CLOCK_REALTIME);
  if (!IsEnabled()) return;
  Shielded([] {
    Shared();
    pthread_atfork(BeforeFork, AfterFork, AfterForkInChild);
  });
}

// Destroys nothing: other libraries' destructors and other threads may still make calls.
[[gnu::destructor]] void AtExit() {
  Engine* engine = running;
  if (engine == nullptr) return;
  Shielded([engine] {
    Session& session = engine->session;
    CheckForBypasses();
    GiveUpOnAllRetries(session, ThisThread(*engine));
    if (!session.settings.sync.empty()) engine->sync.AtExit();
    {
      const std::lock_guard lock(session.mutex);
      session.writer.header().last_ns = Now(CLOCK_REALTIME);
      log::Publish(session.writer.header().exited, 1);
    }
    session.CopyLogToFolder(true);
  });
}

void NoteLimitations(Session& session) {
  if (const std::string version = callsite::UnsupportedPython(); !version.empty()) {
    session.Notice(
        Cat("cannot read the frames of Python ", version, "; call sites are native only"));
  }
  if (!callsite::UsesLibunwind()) {
    session.Notice("libunwind.so.8 is not installed, so call sites take longer to capture",
                   Verbosity::kInfo);
  }
}

}  // namespace

ThreadLocals& Locals() noexcept { return locals; }
KernelNames& Names() { return Shared().names; }
Engine* RunningEngine() noexcept { return running; }

bool IsEnabled() noexcept {
  if (main_switch == Switch::kUnread) {
    Shielded([] {
      Switch unread = Switch::kUnread;
      main_switch.compare_exchange_strong(
          unread, ReadSettings(environ).enabled ? Switch::kOn : Switch::kOff);
    });
  }
  return main_switch != Switch::kOff;
}

Engine* StartEngine() {
  if (Engine* engine = running) return engine;
  Inherited& shared = Shared();
  std::unique_lock lock(shared.start_mutex);
  if (Engine* engine = running) return engine;
  // Read only now, so that a script can set them after its imports.
  Settings settings = ReadSettings(environ);
  if (!settings.enabled) main_switch = Switch::kOff;
  if (main_switch == Switch::kOff) return nullptr;
  if (!shared.has_thread_key) {
    shared.has_thread_key = pthread_key_create(&shared.thread_key, EndThread) == 0;
  }
  Engine* engine = nullptr;
  RunOnLargeStack([&] { engine = new Engine(std::move(settings), shared.names, loaded_ns); });
  for (const std::string& text : shared.blind_spots) engine->session.Notice(text, Verbosity::kInfo);
  running = engine;
  lock.unlock();
  RunOnLargeStack([engine] { NoteLimitations(engine->session); });
  return engine;
}

ThreadState& ThisThread(const Engine& engine) {
  if (locals.state != nullptr && locals.owner == &engine) return *locals.state;
  delete locals.state;
  locals.state = nullptr;
  locals.state = new ThreadState;
  locals.owner = &engine;
  locals.state->serial = ++threads;
  locals.state->id = static_cast<uint32_t>(syscall(SYS_gettid));
  if (Shared().has_thread_key) pthread_setspecific(Shared().thread_key, locals.state);
  return *locals.state;
}

// Without the loggers, which may be what has failed, and without allocating.
void Fail(const char* why) noexcept {
  if (main_switch.exchange(Switch::kOff) == Switch::kOff) return;
  if (Engine* engine = running) {
    log::Publish(engine->session.writer.header().stopped, 1);
    if (engine->session.settings.verbosity == Verbosity::kQuiet) return;
  }
  std::array<char, 200> line{};
  snprintf(line.data(), line.size(),
           "gpuguard: switching off after a failure of its own (%.100s)\n", why);
  WriteAll(STDERR_FILENO, line.data());
}

void NoteBlindSpot(log::Vendor vendor, bool hides_launches, std::string_view text) noexcept {
  if (hides_launches) misses_launches[static_cast<size_t>(vendor)] = true;
  const auto note = [text] {
    Inherited& shared = Shared();
    const std::lock_guard lock(shared.start_mutex);
    if (std::ranges::find(shared.blind_spots, text) != shared.blind_spots.end()) return;
    shared.blind_spots.emplace_back(text);
    if (Engine* engine = running) engine->session.Notice(text, Verbosity::kInfo);
  };
  if (!locals.in_engine) {
    Shielded(note);
    return;
  }
  try {
    note();
  } catch (const std::exception& error) {
    Fail(error.what());
  }
}

bool MayMissLaunches(log::Vendor vendor) noexcept {
  return misses_launches[static_cast<size_t>(vendor)];
}

}  // namespace gpuguard::guard
