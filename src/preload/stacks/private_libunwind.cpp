// What libunwind 1.6 would do to a host if left as it is, and what happens here instead:
//
// - It tests addresses by writing them to a pipe, whose descriptors the host may close and reuse.
//   It gets no pipe, and a memory reader that needs none.
// - It calls dl_iterate_phdr with its cache lock held, which deadlocks against a capture from
//   inside a callback. That cache is off, and objects are found without the loader's lock.
// - A child of fork can inherit its other locks. They are counted, and such a child does without.
// - unw_flush_cache misses the per-thread cache of unw_backtrace, so after a dlclose new code would
//   be unwound by the old code's rules, through wild pointers. Each thread's cache is made anew.
// - On aarch64 it guesses its way past code without unwind tables, and reads memory unchecked. It
//   is stopped at such code.
#include "preload/stacks/private_libunwind.h"

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstring>

#include "base/bundled.h"
#include "base/dl_error.h"
#include "base/forks.h"
#include "base/imports.h"
#include "base/loader.h"
#include "base/readable.h"

#if defined(__x86_64__)
#define UNW_ARCH "x86_64"
#elif defined(__aarch64__)
#define UNW_ARCH "aarch64"
#endif

namespace gpuguard::stacks::libunwind {
namespace {

constexpr char kSoname[] = "libunwind.so.8";
constexpr int kCacheNone = 0;  // UNW_CACHE_NONE

// How unw_accessors_t starts.
struct Accessors {
  void* others[3];
  int (*access_mem)(void* space, uintptr_t address, uintptr_t* value, int write, void* argument);
};

enum class Status { kUntried, kLoading, kReady, kUnusable };
constinit std::atomic<Status> status = Status::kUntried;
constinit std::atomic<int> locks_in_use = 0;

// Written only while the status is kLoading.
constinit struct {
  void* handle = nullptr;
  int (*backtrace)(uintptr_t* out, int size) = nullptr;
  int (*step)(void* cursor) = nullptr;
  int (*is_signal_frame)(void* cursor) = nullptr;
  int (*get_proc_info)(void* cursor, void* info) = nullptr;
  std::span<const char> tls_image;
  size_t tls_size = 0;
  pthread_key_t cache_key = 0;
  void (*free_cache)(void*) = nullptr;
} library;

constinit thread_local struct {
  char* library_tls = nullptr;  // libunwind's thread-local variables.
  uintptr_t readable_page = 0;  // Trusted for one backtrace only.
  uint32_t unload_count = 0;
  bool unwinding = false;
} this_thread;

bool IsReadable(uintptr_t address) {
  const uintptr_t page = address & -kSmallestPageSize;
  if (page != 0 && this_thread.unwinding && page == this_thread.readable_page) return true;
  const bool readable = IsPageReadable(page);
  if (readable) this_thread.readable_page = page;
  return readable;
}

__attribute__((no_sanitize("address", "thread", "undefined"))) int AccessMemory(
    void* /*space*/, uintptr_t address, uintptr_t* value, int write, void* /*argument*/) {
  auto* word = reinterpret_cast<uintptr_t*>(address);
  if (write != 0) {
    *word = *value;
    return 0;
  }
  if (!IsReadable(address) || !IsReadable(address + sizeof(*word) - 1)) return -1;
  *value = *word;
  return 0;
}

int RefusePipe() {
  errno = EMFILE;
  return -1;
}

int Lock(pthread_mutex_t* mutex) {
  ++locks_in_use;
  return pthread_mutex_lock(mutex);
}

int Unlock(pthread_mutex_t* mutex) {
  const int result = pthread_mutex_unlock(mutex);
  --locks_in_use;
  return result;
}

void AfterForkInChild() {
  if (locks_in_use != 0) status = Status::kUnusable;
}

// Not while loading: before glibc 2.36, this would wait for a fork that is waiting for us.
[[gnu::constructor]] void WatchForLocksAtFork() {
  pthread_atfork(nullptr, nullptr, AfterForkInChild);
}

// libunwind's destructor puts itself off to the last round, when ThreadSanitizer has already taken
// the thread apart and crashes on a lock. So all the rounds are played at once.
void FreeThreadCache(void* cache) {
  for (int round = 0; cache != nullptr && round < PTHREAD_DESTRUCTOR_ITERATIONS; ++round) {
    pthread_setspecific(library.cache_key, nullptr);
    library.free_cache(cache);
    cache = pthread_getspecific(library.cache_key);
  }
}

int CreateCacheKey(pthread_key_t* key, void (*destructor)(void*)) {
  const int result = pthread_key_create(key, FreeThreadCache);
  if (result == 0) {
    library.cache_key = *key;
    library.free_cache = destructor;
  }
  return result;
}

// Stands in for dl_iterate_phdr. libunwind's `search` starts with the address that it is after.
int VisitOneObject(int (*visit)(dl_phdr_info*, size_t, void*), void* search) {
  const std::optional<LoadedObject> object = ObjectAt(*static_cast<const uintptr_t*>(search));
  if (!object) return 0;
  dl_phdr_info info = InfoOf(*object);
  // Its list of .debug_frame sections counts on the loader's lock to keep other threads out.
  static constinit pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  Lock(&mutex);
  const int result = visit(&info, offsetof(dl_phdr_info, dlpi_adds), search);
  Unlock(&mutex);
  return result;
}

// Stands in for unw_step on aarch64.
int StepWithoutGuessing(void* cursor) {
  uint64_t info[16];  // Room for an unw_proc_info_t.
  if (library.is_signal_frame(cursor) <= 0 && library.get_proc_info(cursor, info) < 0) return 0;
  return library.step(cursor);
}

// unw_backtrace on aarch64 gives most return addresses less one.
void AlignToInstructions([[maybe_unused]] std::span<uintptr_t> frames) {
#if defined(__aarch64__)
  for (uintptr_t& address : frames) address = (address + 3) & ~uintptr_t{3};
#endif
}

// Does to libunwind what the end of this thread and the start of another would.
void RenewThreadCache() {
  FreeThreadCache(pthread_getspecific(library.cache_key));
  std::memset(this_thread.library_tls, 0, library.tls_size);
  std::ranges::copy(library.tls_image, this_thread.library_tls);
}

void DropStaleRules() {
  const uint32_t unload_count = UnloadCount();
  if (this_thread.unload_count == unload_count) return;
  this_thread.unload_count = unload_count;
  if (pthread_getspecific(library.cache_key) == nullptr) return;
  if (this_thread.library_tls == nullptr) {
    const DlErrorKeeper keeper;
    dlinfo(library.handle, RTLD_DI_TLS_DATA, static_cast<void*>(&this_thread.library_tls));
  }
  if (this_thread.library_tls != nullptr) RenewThreadCache();
}

template <class T>
bool Find(T*& symbol, const char* name) {
  symbol = reinterpret_cast<T*>(dlsym(library.handle, name));
  return symbol != nullptr;
}

// The host's copy is not ours to change, and one under another name would take over the calls that
// ours makes to itself.
bool HostHasLibunwind() {
  if (void* loaded = dlopen(kSoname, RTLD_LAZY | RTLD_NOLOAD)) {
    dlclose(loaded);
    return true;
  }
  return dlsym(RTLD_DEFAULT, "_UL" UNW_ARCH "_step") != nullptr ||
         dlsym(RTLD_DEFAULT, "_U" UNW_ARCH "_flush_cache") != nullptr;
}

void NoteTlsImage(const LoadedObject& object) {
  for (const Elf64_Phdr& segment : object.segments) {
    if (segment.p_type != PT_TLS) continue;
    library.tls_image = {reinterpret_cast<const char*>(object.bias + segment.p_vaddr),
                         segment.p_filesz};
    library.tls_size = segment.p_memsz;
  }
}

// Fails for a build of libunwind that does not work as this file assumes.
__attribute__((noinline)) bool PassesTrial() {
  uintptr_t frames[4] = {};
  library.backtrace(frames, std::size(frames));
  AlignToInstructions(frames);
  const auto caller = reinterpret_cast<uintptr_t>(__builtin_return_address(0));
  return std::ranges::count(frames, caller) != 0 && library.free_cache != nullptr &&
         library.tls_size != 0;
}

bool Prepare() {
  Accessors* (*get_accessors)(void* space) = nullptr;
  int (*set_caching_policy)(void* space, int policy) = nullptr;
  void** space = nullptr;
  if (!Find(library.backtrace, "unw_backtrace") || !Find(library.step, "_UL" UNW_ARCH "_step") ||
      !Find(library.is_signal_frame, "_UL" UNW_ARCH "_is_signal_frame") ||
      !Find(library.get_proc_info, "_UL" UNW_ARCH "_get_proc_info") ||
      !Find(get_accessors, "_U" UNW_ARCH "_get_accessors") ||
      !Find(set_caching_policy, "_UL" UNW_ARCH "_set_caching_policy") ||
      !Find(space, "_UL" UNW_ARCH "_local_addr_space")) {
    return false;
  }
  const Redirection redirections[] = {
      {"pipe", reinterpret_cast<void*>(&RefusePipe)},
      {"pipe2", reinterpret_cast<void*>(&RefusePipe)},
      {"dl_iterate_phdr", reinterpret_cast<void*>(&VisitOneObject)},
      {"pthread_mutex_lock", reinterpret_cast<void*>(&Lock)},
      {"pthread_mutex_unlock", reinterpret_cast<void*>(&Unlock)},
      {"pthread_key_create", reinterpret_cast<void*>(&CreateCacheKey)},
      {"_ULaarch64_step", reinterpret_cast<void*>(&StepWithoutGuessing)},
  };
  const auto object = ObjectAt(reinterpret_cast<uintptr_t>(library.backtrace));
  link_map* map = nullptr;
  if (!object || dlinfo(library.handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) != 0 ||
      !RedirectImports(*map, redirections)) {
    return false;
  }
  NoteTlsImage(*object);
  get_accessors(*space)->access_mem = AccessMemory;
  set_caching_policy(*space, kCacheNone);
  return true;
}

bool Load() {
  const DlErrorKeeper keeper;
  if (HostHasLibunwind()) return false;
  library.handle = OpenBundled(kBundledLibunwind);
  if (library.handle == nullptr) library.handle = dlopen(kSoname, RTLD_NOW | RTLD_LOCAL);
  if (library.handle == nullptr) return false;
  // Once it has run it must stay loaded, since it leaves a destructor with each thread.
  if (Prepare()) return PassesTrial();
  dlclose(library.handle);
  return false;
}

}  // namespace

bool Available() noexcept {
  Status seen = status;
  if (seen == Status::kUntried && !LoaderIsBusy()) {
    const bool can_load = CanLoadLibraries();
    const ForkDelay delay;
    if (status.compare_exchange_strong(seen, Status::kLoading)) {
      status = seen = can_load && Load() ? Status::kReady : Status::kUnusable;
    }
  }
  return seen == Status::kReady;
}

size_t Backtrace(std::span<uintptr_t> out) noexcept {
  // A signal handler must not renew the cache under the backtrace that it interrupted.
  if (this_thread.unwinding) return 0;
  this_thread.unwinding = true;
  this_thread.readable_page = 0;
  DropStaleRules();
  const size_t count = std::max(library.backtrace(out.data(), static_cast<int>(out.size())), 0);
  this_thread.unwinding = false;
  AlignToInstructions(out.first(count));
  return count;
}

}  // namespace gpuguard::stacks::libunwind
