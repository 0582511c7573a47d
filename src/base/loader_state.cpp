// What glibc has no interface for: who holds the loader's locks, and how many objects it has
// without taking one; and its global scope. All are read from ld.so's _rtld_global. If that does
// not look as expected, the loader counts as idle, and the objects are counted by dl_iterate_phdr.

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <optional>

#include "base/clock.h"
#include "base/dynamic_section.h"
#include "base/forks.h"
#include "base/late_load.h"
#include "base/loader.h"

namespace gpuguard {
namespace {

struct SearchList {
  const link_map** objects;
  uint32_t count;
};

// How _rtld_global starts.
struct FirstNamespace {
  const link_map* objects;
  uint32_t count;
  const SearchList* global_scope;  // It lies in the executable's link_map.
};

// These recursive mutexes lie side by side. The third is there from glibc 2.35 on.
enum Lock { kDlopenLock, kListLock, kTlsLock, kLocks };
constexpr int kUnknownOwner = -1;

constinit std::atomic<bool> libraries_ended = false;
constinit std::atomic<const FirstNamespace*> first_namespace = nullptr;

// What a fork did to the loader. glibc frees the lock of dlopen in the child, but finishes nothing
// that its holder had begun.
enum class Damage { kNone, kPossible, kCertain };
constinit std::atomic<Damage> fork_damage = Damage::kNone;
[[gnu::tls_model("initial-exec")]] constinit thread_local struct {
  pid_t parent = 0;  // Set while this thread forks.
  bool busy = false;
  uint32_t objects = 0;
} at_fork;

__attribute__((no_sanitize("thread"))) bool IsRecursiveMutex(const pthread_mutex_t& memory) {
  const volatile auto& mutex = memory.__data;
  return mutex.__kind == PTHREAD_MUTEX_RECURSIVE && mutex.__lock >= 0 && mutex.__lock <= 2 &&
         mutex.__nusers <= 1 && mutex.__list.__prev == nullptr && mutex.__list.__next == nullptr;
}

// A thread's id, or 0 if the mutex is free. The id is written a moment after the mutex is taken.
__attribute__((no_sanitize("thread"))) int OwnerOf(const pthread_mutex_t& memory) {
  const volatile auto& mutex = memory.__data;
  const int owner = mutex.__owner;
  if (mutex.__lock == 0) return 0;
  return owner != 0 ? owner : kUnknownOwner;
}

// Where the locks lie differs between versions, but what a mutex looks like is part of the ABI.
const pthread_mutex_t* SearchRtldGlobal() {
  // ld.so is among the objects that came with the program, whose part of the list never changes.
  std::optional<Definition> symbol;
  for (const link_map* map = _r_debug.r_map; map != nullptr; map = map->l_next) {
    symbol = DynamicSection(*map).Find("_rtld_global", "");
    if (symbol) break;
  }
  if (!symbol) return nullptr;
  const auto* start = static_cast<const char*>(symbol->address);
  const auto* first = reinterpret_cast<const FirstNamespace*>(start);
  if (first->objects == _r_debug.r_map) {
    object_count = &first->count;
    first_namespace = first;
  }
  for (size_t at = 0; at + kLocks * sizeof(pthread_mutex_t) <= symbol->size;
       at += alignof(pthread_mutex_t)) {
    const auto* locks = reinterpret_cast<const pthread_mutex_t*>(start + at);
    if (IsRecursiveMutex(locks[kDlopenLock]) && IsRecursiveMutex(locks[kListLock])) return locks;
  }
  return nullptr;
}

// Null if they cannot be found. Threads that race store the same values, so none has to wait.
const pthread_mutex_t* Locks() {
  static constinit std::atomic<bool> searched = false;
  static constinit std::atomic<const pthread_mutex_t*> locks = nullptr;
  if (!searched) {
    locks = SearchRtldGlobal();
    searched = true;
  }
  return locks;
}

// Whether no thread of this process will release it.
bool IsAbandoned(const pthread_mutex_t& mutex) {
  int owner = OwnerOf(mutex);
  if (owner == kUnknownOwner && IsForkedChild()) {
    // The fork may have come between the taking of the lock and the writing of its owner.
    constexpr uint64_t kPatienceNs = 200'000'000;
    static constinit std::atomic<const pthread_mutex_t*> ownerless = nullptr;
    for (const Deadline deadline(kPatienceNs); owner == kUnknownOwner; owner = OwnerOf(mutex)) {
      if (ownerless != &mutex && deadline.Pause()) continue;
      ownerless = &mutex;
      return true;
    }
  }
  return owner > 0 && syscall(SYS_tgkill, MemoryOwner(), owner, 0) != 0 && errno == ESRCH &&
         OwnerOf(mutex) == owner;
}

__attribute__((no_sanitize("thread"))) bool ListIsChanging() {
  return _r_debug.r_state != r_debug::RT_CONSISTENT;
}

__attribute__((no_sanitize("thread"))) uint32_t ObjectsIfKnown() {
  const volatile uint32_t* count = object_count;
  return count != nullptr ? *count : 0;
}

void NoteLoaderAtFork() { at_fork = {getpid(), LoaderIsBusy(), ObjectsIfKnown()}; }

// Not only from our own fork handler: a library's may come first, and make calls.
void AssessFork() {
  if (at_fork.parent == 0 || at_fork.parent == getpid()) return;
  at_fork.parent = 0;
  if (ListIsChanging()) {
    fork_damage = Damage::kCertain;
  } else if (fork_damage == Damage::kNone &&
             (at_fork.busy || at_fork.objects != ObjectsIfKnown())) {
    fork_damage = Damage::kPossible;
  }
}

Damage ForkDamage() {
  AssessFork();
  return fork_damage;
}

// The priority makes a fork look at the loader after it has waited for every ForkDelay.
[[gnu::constructor(101)]] void WatchLoaderAtForks() {
  Locks();
  pthread_atfork(
      NoteLoaderAtFork, [] { at_fork.parent = 0; }, AssessFork);
}

}  // namespace

bool LoaderIsStuck() noexcept {
  const pthread_mutex_t* locks = Locks();
  return locks != nullptr && (IsAbandoned(locks[kDlopenLock]) || IsAbandoned(locks[kListLock]) ||
                              (IsRecursiveMutex(locks[kTlsLock]) && IsAbandoned(locks[kTlsLock])));
}

// dlopen takes its own lock and then the list's, so the holder of the list's must not wait for it.
bool LoaderIsBusy() noexcept {
  const pthread_mutex_t* locks = Locks();
  if (locks == nullptr) return false;
  if (const int opener = OwnerOf(locks[kDlopenLock])) return opener != syscall(SYS_gettid);
  const int walker = OwnerOf(locks[kListLock]);
  return walker != 0 && walker == syscall(SYS_gettid);
}

bool LoaderIsBroken() noexcept { return ForkDamage() == Damage::kCertain || LoaderIsStuck(); }

bool LoaderIsIdle() noexcept {
  return ForkDamage() == Damage::kNone && !LoaderIsBusy() && !LoaderIsStuck();
}

void NoteLibrariesEnded() noexcept { libraries_ended = true; }

bool CanLoadLibraries() noexcept {
  constexpr uint64_t kPatienceNs = 1'000'000'000;
  if (libraries_ended || ForkDamage() != Damage::kNone || LoaderIsStuck()) return false;
  for (const Deadline deadline(kPatienceNs); LoaderIsBusy();) {
    if (!deadline.Pause()) return false;
  }
  return true;
}

std::span<const link_map*> GlobalScope() noexcept {
  constexpr uintptr_t kLargestLinkMap = 2048;
  Locks();
  const FirstNamespace* first = first_namespace;
  if (first == nullptr) return {};
  const SearchList* scope = first->global_scope;
  if (reinterpret_cast<uintptr_t>(scope) - reinterpret_cast<uintptr_t>(first->objects) >
      kLargestLinkMap) {
    return {};
  }
  // The loader makes room before it counts an object in.
  const uint32_t count = __atomic_load_n(&scope->count, __ATOMIC_ACQUIRE);
  const link_map** objects = __atomic_load_n(&scope->objects, __ATOMIC_ACQUIRE);
  if (count == 0 || count > first->count || objects[0] != first->objects) return {};
  return {objects, count};
}

uint32_t CountObjects() noexcept {
  Locks();
  const uint32_t count = ObjectsIfKnown();
  return count != 0 ? count : CountLoads().loads + 1;
}

}  // namespace gpuguard
