#include "hooks/library.h"

#include <dlfcn.h>

#include <atomic>
#include <new>

#include "base/dl_error.h"
#include "base/forks.h"
#include "base/late_load.h"
#include "base/loader.h"
#include "hooks/early.h"
#include "hooks/scope.h"

// The linker marks where this library and its code begin and end.
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[], _etext[];

namespace gpuguard::hooks {
namespace {

#ifdef __x86_64__
constexpr char kOldestGlibc[] = "GLIBC_2.2.5";
#else
constexpr char kOldestGlibc[] = "GLIBC_2.17";
#endif

// Entries are never removed.
struct Pinned {
  const Elf64_Phdr* segments;  // Tells one library from another.
  const void* address;
  std::atomic<bool> done;
  Pinned* next;
};
constinit std::atomic<Pinned*> pins = nullptr;

bool IsPinned(const LoadedObject& object) {
  for (const Pinned* pin = pins; pin != nullptr; pin = pin->next) {
    if (pin->segments == object.segments.data()) return true;
  }
  return false;
}

}  // namespace

// Found on first use: another library's constructor can get here before ours has run.
GPUGUARD_EARLY Dlsym GlibcDlsym() {
  static Dlsym cached = nullptr;
  Dlsym glibc = __atomic_load_n(&cached, __ATOMIC_RELAXED);
  if (glibc == nullptr) {
    // Another preload may wrap dlsym too, and a look-up by version passes over its wrapper.
    glibc = reinterpret_cast<Dlsym>(dlvsym(RTLD_NEXT, "dlsym", kOldestGlibc));
    __atomic_store_n(&cached, glibc, __ATOMIC_RELAXED);
  }
  return glibc;
}

GPUGUARD_EARLY Dlsym NextDlsym() {
  static Dlsym cached = nullptr;
  Dlsym next = __atomic_load_n(&cached, __ATOMIC_RELAXED);
  if (next == nullptr) {
    next = reinterpret_cast<Dlsym>(late_library != nullptr ? Lookup(RTLD_NEXT, "dlsym")
                                                           : GlibcDlsym()(RTLD_NEXT, "dlsym"));
    __atomic_store_n(&cached, next, __ATOMIC_RELAXED);
  }
  return next;
}

int NextDlclose(void* handle) {
  return reinterpret_cast<int (*)(void*)>(Lookup(RTLD_NEXT, "dlclose"))(handle);
}

void* Lookup(void* handle, const char* name, const char* version) {
  if (handle == RTLD_NEXT && late_library != nullptr) {
    void* next = AskObjects(
        [&](const Objects& objects) { return NextInGlobalScope(objects, name, version); });
    if (next != nullptr) return next;
  }
  void* found = *version != '\0' ? dlvsym(handle, name, version) : GlibcDlsym()(handle, name);
  // No tail call: RTLD_NEXT is relative to the return address, which must be ours.
  asm volatile("" ::: "memory");
  return found;
}

void* LookupIn(const char* library, const char* name) {
  bool ready = false;
  void* found = AskObjects([&](const Objects& objects) -> void* {
    const auto place = objects.Named(library);
    if (!place) return nullptr;
    const auto object = ObjectAt(reinterpret_cast<uintptr_t>(objects[*place].l_ld));
    ready = objects.CameWithProgram(*place) || (object && IsPinned(*object));
    return objects.Search(objects.GroupOf(*place), name, "");
  });
  // A library is listed before it is relocated, and before its constructors have run.
  return ready || LoaderIsIdle() ? found : nullptr;
}

void* LookupBeside(const void* address, const char* name) {
  return AskObjects([&](const Objects& objects) -> void* {
    const auto place = objects.Holding(address);
    if (!place) return nullptr;
    void* own = objects.Search({&*place, 1}, name, "");
    return own != nullptr ? own : objects.Search(objects.GroupOf(*place), name, "");
  });
}

std::optional<Definition> AsExport(const void* function, const char* name, const char* version) {
  return AskObjects([&](const Objects& objects) -> std::optional<Definition> {
    const auto place = objects.Holding(function);
    if (!place) return std::nullopt;
    const auto found = DynamicSection(objects[*place]).Find(name, version);
    return found && found->address == function ? found : std::nullopt;
  });
}

bool IsOurs(const void* address) { return address >= __ehdr_start && address < _etext; }

void Pin(const void* address) {
  const auto object = ObjectAt(reinterpret_cast<uintptr_t>(address));
  if (!object || object->name[0] == '\0' || IsPinned(*object)) return;
  auto* pin = new (std::nothrow) Pinned{object->segments.data(), address, false, pins};
  if (pin == nullptr) return;
  while (!pins.compare_exchange_weak(pin->next, pin)) {
  }
  // Pin at once if possible: a library with RTLD_DEEPBIND would bypass our dlclose.
  if (!LoaderIsIdle()) return;
  const DlErrorKeeper keeper;
  FinishPinning();
}

void FinishPinning() {
  for (Pinned* pin = pins; pin != nullptr; pin = pin->next) {
    if (pin->done) continue;
    if (LoaderIsBroken()) return;
    const ForkDelay delay;
    if (const auto object = ObjectAt(reinterpret_cast<uintptr_t>(pin->address))) {
      dlopen(object->name, RTLD_LAZY | RTLD_NOLOAD);
    }
    pin->done = true;
  }
}

}  // namespace gpuguard::hooks
