#include "callsite/loader.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>

#include "support/clock.h"
#include "support/dl_error.h"
#include "support/text.h"

namespace gpuguard::callsite {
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

// dlsym waits for any dlopen in progress, so the first hooked call may be too late to ask.
[[gnu::constructor]] void FindGlibcEarly() { GetGlibc(); }

// Nothing if the program headers are not in the first page, as after some runs of patchelf.
std::optional<LoadedObject> FromElfHeader(const FoundObject& found) {
  constexpr size_t kSmallestPage = 4096;
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(found.begin);
  if (std::memcmp(found.begin, ELFMAG, SELFMAG) != 0 ||
      header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr) > kSmallestPage) {
    return std::nullopt;
  }
  const auto* segments = reinterpret_cast<const Elf64_Phdr*>(found.begin + header->e_phoff);
  return LoadedObject{found.map->l_name, found.map->l_addr, {segments, header->e_phnum}};
}

// Calls `visit` with the loader's lock held, until it returns true.
template <class Visit>
void ForEachObject(Visit visit) {
  if (LoaderIsStuck()) return;
  dl_iterate_phdr([](dl_phdr_info* info, size_t,
                     void* data) -> int { return (*static_cast<Visit*>(data))(*info); },
                  &visit);
}

// Whether this memory looks like a recursive mutex that no thread of this process will release.
__attribute__((no_sanitize("thread"))) bool IsAbandonedLock(const char* memory) {
  const volatile auto& mutex = reinterpret_cast<const pthread_mutex_t*>(memory)->__data;
  // The owner is written a moment after the lock is taken, so a lock without one gets some time.
  for (int attempt = 0; attempt < 100; ++attempt) {
    if (mutex.__kind != PTHREAD_MUTEX_RECURSIVE || (mutex.__lock != 1 && mutex.__lock != 2) ||
        mutex.__nusers > 1 || mutex.__list.__prev != nullptr || mutex.__list.__next != nullptr) {
      return false;
    }
    if (const int owner = mutex.__owner; owner != 0) {
      return syscall(SYS_tgkill, getpid(), owner, 0) != 0 && errno == ESRCH &&
             mutex.__owner == owner;
    }
    sched_yield();
  }
  return true;
}

// The thread that holds this memory, or 0; nothing unless it looks like a recursive mutex.
__attribute__((no_sanitize("thread"))) std::optional<int> OwnerOfLock(const char* memory) {
  const volatile auto& mutex = reinterpret_cast<const pthread_mutex_t*>(memory)->__data;
  if (mutex.__kind != PTHREAD_MUTEX_RECURSIVE || mutex.__lock < 0 || mutex.__lock > 2 ||
      mutex.__nusers > 1 || mutex.__list.__prev != nullptr || mutex.__list.__next != nullptr) {
    return std::nullopt;
  }
  const int owner = mutex.__owner;
  return mutex.__lock != 0 ? owner : 0;
}

}  // namespace

bool LoadedObject::Maps(uintptr_t address, size_t size) const {
  return std::ranges::any_of(segments, [&](const Elf64_Phdr& segment) {
    const uintptr_t offset = address - bias - segment.p_vaddr;
    return segment.p_type == PT_LOAD && offset < segment.p_memsz &&
           size <= segment.p_memsz - offset;
  });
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

void HoldObjects(void (*visit)(const link_map* first, void* data), void* data) noexcept {
  bool visited = false;
  ForEachObject([&](const dl_phdr_info&) {
    visit(_r_debug.r_map, data);
    return visited = true;
  });
  // The lock is stuck, so nothing can change the list.
  if (!visited) visit(_r_debug.r_map, data);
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
  if (libraries_ended || LoaderIsStuck()) return false;
  for (const Deadline deadline(kPatienceNs); LoaderIsBusy();) {
    if (!deadline.Pause()) return false;
  }
  // A dlopen that is still running ends before dladdr gets the lock; one cut short never does.
  for (int attempt = 0; attempt < 100; ++attempt) {
    if (_r_debug.r_state == r_debug::RT_CONSISTENT) return true;
    Dl_info unused;
    dladdr(&unload_count, &unused);
  }
  return false;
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

}  // namespace gpuguard::callsite
