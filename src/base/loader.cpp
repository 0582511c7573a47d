#include "base/loader.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>

#include "base/clock.h"
#include "base/dl_error.h"
#include "base/forks.h"
#include "base/readable.h"
#include "base/text.h"

namespace gpuguard {
namespace {

// struct dl_find_object, which the headers lack before glibc 2.35.
struct FoundObject {
  uint64_t flags;
  const char* begin;
  const char* end;
  const link_map* map;
  uint64_t rest[8];
};
using FindObject = int(uintptr_t address, FoundObject* result);

// How ld.so's _rtld_global starts.
struct FirstNamespace {
  const link_map* objects;
  uint32_t count;
};

struct Glibc {
  FindObject* find_object;  // Takes no lock. Null before glibc 2.35.
  const char* state;        // _rtld_global, which is only ever read.
  size_t state_size;
};

constinit std::atomic<bool> libraries_ended = false;

// What a fork did to the loader. glibc frees the lock of dlopen in the child, but finishes nothing
// that its holder had begun.
enum class Damage { kNone, kPossible, kCertain };
constinit std::atomic<Damage> fork_damage = Damage::kNone;
[[gnu::tls_model("initial-exec")]] constinit thread_local struct {
  pid_t parent = 0;  // Set while this thread forks.
  bool busy = false;
  uint32_t objects = 0;
} at_fork;

// Threads that race all store the same values, so none has to wait for another.
Glibc GetGlibc() {
  static constinit std::atomic<bool> known = false;
  static constinit std::atomic<FindObject*> find_object = nullptr;
  static constinit std::atomic<const char*> state = nullptr;
  static constinit std::atomic<size_t> state_size = 0;
  if (!known) {
    const DlErrorKeeper keeper;
    find_object = reinterpret_cast<FindObject*>(dlsym(RTLD_DEFAULT, "_dl_find_object"));
    const void* address = dlsym(RTLD_DEFAULT, "_rtld_global");
    Dl_info info;
    void* symbol = nullptr;
    if (address != nullptr && dladdr1(address, &info, &symbol, RTLD_DL_SYMENT) != 0 &&
        symbol != nullptr) {
      state = static_cast<const char*>(address);
      state_size = static_cast<const Elf64_Sym*>(symbol)->st_size;
    }
    known = true;
  }
  return {find_object, state, state_size};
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

// dlsym waits for any dlopen in progress, so the first hooked call may be too late to ask. The
// priority makes a fork look at the loader after it has waited for every ForkDelay.
[[gnu::constructor(101)]] void FindGlibcEarly() {
  CountObjects();
  pthread_atfork(
      NoteLoaderAtFork, [] { at_fork.parent = 0; }, AssessFork);
}

// The addresses of an unmapped object may since have gone to anything but another object.
__attribute__((no_sanitize("address", "thread"))) bool IsMapped(const link_map& map) {
  constexpr int kMostEntries = 4096;
  bool has_symbols = false;
  for (int i = 0; i < kMostEntries; ++i) {
    const Elf64_Dyn* entry = map.l_ld + i;
    const auto end = reinterpret_cast<uintptr_t>(&entry->d_un);
    if (i == 0 && !IsPageReadable(reinterpret_cast<uintptr_t>(entry))) return false;
    if ((i == 0 || end % kSmallestPageSize < sizeof *entry) && !IsPageReadable(end)) return false;
    if (entry->d_tag == DT_NULL) return has_symbols;
    has_symbols |= entry->d_tag == DT_SYMENT && entry->d_un.d_val == sizeof(Elf64_Sym);
  }
  return false;
}

// Nothing if the program headers are not in the first page, as after some runs of patchelf.
std::optional<LoadedObject> FromElfHeader(const FoundObject& found) {
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(found.begin);
  if ((IsForkedChild() && !IsPageReadable(reinterpret_cast<uintptr_t>(header))) ||
      std::memcmp(found.begin, ELFMAG, SELFMAG) != 0 ||
      header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr) > kSmallestPageSize) {
    return std::nullopt;
  }
  const auto* segments = reinterpret_cast<const Elf64_Phdr*>(found.begin + header->e_phoff);
  return LoadedObject{found.map->l_name, found.map->l_addr, {segments, header->e_phnum}};
}

// Calls `visit` with the loader's lock held, until it returns true.
template <class Visit>
void ForEachObject(Visit visit) {
  if (LoaderIsStuck()) return;
  // A child would inherit the lock, and hang in its first dlopen.
  const ForkDelay delay;
  dl_iterate_phdr([](dl_phdr_info* info, size_t,
                     void* data) -> int { return (*static_cast<Visit*>(data))(*info); },
                  &visit);
}

// Whether this memory looks like a recursive mutex that no thread of this process will release.
__attribute__((no_sanitize("thread"))) bool IsAbandonedLock(const char* memory) {
  const volatile auto& mutex = reinterpret_cast<const pthread_mutex_t*>(memory)->__data;
  // The owner is written a moment after the lock is taken, and a fork can come between the two.
  constexpr uint64_t kOwnerPatienceNs = 200'000'000;
  static constinit std::atomic<const char*> ownerless = nullptr;
  std::optional<Deadline> deadline;
  do {
    if (mutex.__kind != PTHREAD_MUTEX_RECURSIVE || (mutex.__lock != 1 && mutex.__lock != 2) ||
        mutex.__nusers > 1 || mutex.__list.__prev != nullptr || mutex.__list.__next != nullptr) {
      return false;
    }
    if (const int owner = mutex.__owner; owner != 0) {
      return syscall(SYS_tgkill, MemoryOwner(), owner, 0) != 0 && errno == ESRCH &&
             mutex.__owner == owner;
    }
    if (!IsForkedChild()) return false;
    if (!deadline) deadline.emplace(kOwnerPatienceNs);
  } while (ownerless != memory && deadline->Pause());
  ownerless = memory;
  return true;
}

// The thread that holds this memory, -1 if it has yet to say, or 0 if it is free; nothing unless it
// looks like a recursive mutex.
__attribute__((no_sanitize("thread"))) std::optional<int> OwnerOfLock(const char* memory) {
  const volatile auto& mutex = reinterpret_cast<const pthread_mutex_t*>(memory)->__data;
  if (mutex.__kind != PTHREAD_MUTEX_RECURSIVE || mutex.__lock < 0 || mutex.__lock > 2 ||
      mutex.__nusers > 1 || mutex.__list.__prev != nullptr || mutex.__list.__next != nullptr) {
    return std::nullopt;
  }
  const int owner = mutex.__owner;
  if (mutex.__lock == 0) return 0;
  return owner != 0 ? owner : -1;
}

}  // namespace

bool LoadedObject::Maps(uintptr_t address, size_t size) const {
  return std::ranges::any_of(segments, [&](const Elf64_Phdr& segment) {
    const uintptr_t offset = address - bias - segment.p_vaddr;
    return segment.p_type == PT_LOAD && offset < segment.p_memsz &&
           size <= segment.p_memsz - offset;
  });
}

const Elf64_Dyn* LoadedObject::Dynamic() const {
  const auto segment = std::ranges::find(segments, PT_DYNAMIC, &Elf64_Phdr::p_type);
  if (segment == segments.end()) return nullptr;
  return reinterpret_cast<const Elf64_Dyn*>(bias + segment->p_vaddr);
}

const link_map* LinkMaps::After(const link_map* map) const {
  do {
    map = map->l_next;
  } while (map != nullptr && may_be_unmapped_ && !IsMapped(*map));
  return map;
}

std::optional<LoadedObject> ObjectAt(uintptr_t address) noexcept {
  std::optional<LoadedObject> result;
  if (FindObject* find_object = GetGlibc().find_object) {
    FoundObject found;
    if (find_object(address, &found) != 0) return std::nullopt;
    result = FromElfHeader(found);
    if (result) return result;
  }
  ForEachObject([&](const dl_phdr_info& info) {
    const LoadedObject object{info.dlpi_name, info.dlpi_addr, {info.dlpi_phdr, info.dlpi_phnum}};
    if (object.Maps(address)) result = object;
    return result.has_value();
  });
  return result;
}

std::vector<std::string> ObjectsNamed(std::string_view prefix) {
  std::vector<std::string> names;
  ForEachObject([&](const dl_phdr_info& info) {
    if (BaseName(info.dlpi_name).starts_with(prefix)) names.emplace_back(info.dlpi_name);
    return false;
  });
  return names;
}

// Where the lock lies differs between versions, but what a mutex looks like is part of the ABI.
bool LoaderIsStuck() noexcept {
  const Glibc glibc = GetGlibc();
  for (size_t offset = 0; offset + sizeof(pthread_mutex_t) <= glibc.state_size;
       offset += alignof(pthread_mutex_t)) {
    if (IsAbandonedLock(glibc.state + offset)) return true;
  }
  return false;
}

// The lock of dlopen is followed at once by that of dl_iterate_phdr, and is taken before it.
bool LoaderIsBusy() noexcept {
  constexpr size_t kLock = sizeof(pthread_mutex_t);
  const Glibc glibc = GetGlibc();
  for (size_t offset = 0; offset + 2 * kLock <= glibc.state_size;
       offset += alignof(pthread_mutex_t)) {
    const auto opener = OwnerOfLock(glibc.state + offset);
    const auto walker = opener ? OwnerOfLock(glibc.state + offset + kLock) : std::nullopt;
    if (!opener || !walker) continue;
    if (*opener == 0 && *walker == 0) return false;
    const auto self = syscall(SYS_gettid);
    return *opener != 0 ? *opener != self : *walker == self;
  }
  return false;
}

bool LoaderIsBroken() noexcept { return ForkDamage() == Damage::kCertain || LoaderIsStuck(); }

bool LoaderIsIdle() noexcept {
  return ForkDamage() == Damage::kNone && !LoaderIsBusy() && !LoaderIsStuck();
}

void HoldObjects(void (*visit)(const LinkMaps& maps, void* data), void* data) noexcept {
  bool visited = false;
  ForEachObject([&](const dl_phdr_info&) {
    visit(LinkMaps(ForkDamage() == Damage::kCertain), data);
    return visited = true;
  });
  // The lock is stuck, so nothing can change the list.
  if (!visited) visit(LinkMaps(true), data);
}

uint64_t ObjectsUnloaded() noexcept {
  uint64_t count = 0;
  ForEachObject([&](const dl_phdr_info& info) {
    count = info.dlpi_subs;
    return true;
  });
  return count;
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

__attribute__((no_sanitize("thread"))) uint32_t CountObjects() noexcept {
  const auto* first = reinterpret_cast<const volatile FirstNamespace*>(GetGlibc().state);
  if (first != nullptr && first->objects == _r_debug.r_map) return *(object_count = &first->count);
  uint32_t loads = 1;
  ForEachObject([&](const dl_phdr_info& info) {
    loads = info.dlpi_adds;
    return true;
  });
  return loads;
}

}  // namespace gpuguard
