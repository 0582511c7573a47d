#pragma once

#include <link.h>

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/at_start.h"

// Questions for the dynamic loader, asked so that they do not wait for its locks where that can be
// helped: the holder may be waiting for us, or may have been left behind by a fork.
namespace gpuguard {

// Valid while the object stays loaded.
struct LoadedObject {
  const char* name = "";  // As it was given to the loader; empty for the main executable.
  uintptr_t bias = 0;
  std::span<const Elf64_Phdr> segments;

  // The loaded segment that holds `address`, or null.
  const Elf64_Phdr* SegmentAt(uintptr_t address) const;
  bool Maps(uintptr_t address, size_t size = 1) const;
  // Null if it has none.
  const Elf64_Dyn* Dynamic() const;
};

// What a caller learns from the object holds until UnloadCount changes.
std::optional<LoadedObject> ObjectAt(uintptr_t address) noexcept;

// The names of the loaded objects whose file name starts with `prefix`.
std::vector<std::string> ObjectsNamed(std::string_view prefix);

// The loader's list, less an object that dlclose had unmapped but not yet unlinked at a fork.
class LinkMaps {
 public:
  LinkMaps(uint64_t loads, bool may_be_unmapped)
      : loads_(loads), may_be_unmapped_(may_be_unmapped) {}

  // The executable.
  const link_map* First() const { return _r_debug.r_map; }
  // Null after the last.
  const link_map* After(const link_map* map) const;

  // How many objects have ever been loaded; 0 if the loader is stuck.
  uint64_t loads() const { return loads_; }
  // Of the list's `size` objects, this many at its start were there when loads() was `loads`.
  size_t CountOlderThan(uint64_t loads, size_t size) const;

 private:
  uint64_t loads_;
  bool may_be_unmapped_;
};

// Calls `visit`, which must not throw. No object is added or removed meanwhile.
void HoldObjects(void (*visit)(const LinkMaps& maps, void* data), void* data) noexcept;
template <class Visit>
GPUGUARD_AT_START void VisitObjects(const LinkMaps& maps, void* visit) {
  (*static_cast<Visit*>(visit))(maps);
}
template <class Visit>
void HoldObjects(Visit visit) noexcept {
  HoldObjects(VisitObjects<Visit>, &visit);
}

// True while dlopen, dlsym and dladdr might never return: another thread is in the loader, perhaps
// in a constructor that waits for this one, or this one is in a callback of dl_iterate_phdr.
bool LoaderIsBusy() noexcept;

// True in a child that was forked while another thread held one of the loader's locks. Nobody will
// free it, so dl_iterate_phdr or dlopen would hang.
bool LoaderIsStuck() noexcept;

// True if it is stuck, or if a fork left its list half changed, so that any dlopen would abort.
bool LoaderIsBroken() noexcept;

// True if every object in the list has finished loading, or is this thread's to finish.
bool LoaderIsIdle() noexcept;

// False if a dlopen could hang or crash; waits up to a second for a busy loader. Hold a ForkDelay
// while loading.
bool CanLoadLibraries() noexcept;
// Once the destructors have run, dlopen would start each dependency again, libc too.
void NoteLibrariesEnded() noexcept;

struct LoadCounts {
  uint64_t loads = 0;
  uint64_t unloads = 0;
};
// Since the process started. Takes the loader's lock.
LoadCounts CountLoads() noexcept;
// To be called after a dlclose, with the counts from before it.
void NoteDlclose(const LoadCounts& before) noexcept;

[[gnu::visibility("hidden")]] inline constinit std::atomic<uint32_t> unload_count = 0;
[[gnu::visibility("hidden")]] inline constinit std::atomic<uint32_t> dlclose_count = 0;
// Changes when an object that ObjectAt has returned is unloaded, so that other code may come to lie
// at addresses that we remember.
inline uint32_t UnloadCount() noexcept { return unload_count; }
// Changes when any object is unloaded.
inline uint32_t DlcloseCount() noexcept { return dlclose_count; }

// The loader's own count of the objects, once that has been found.
[[gnu::visibility("hidden")]] inline constinit std::atomic<const volatile uint32_t*> object_count{};
uint32_t CountObjects() noexcept;

// Changes when an object is loaded or unloaded, and is never 0. Cheap enough for every call.
__attribute__((no_sanitize("thread"))) inline uint64_t LoaderStamp() noexcept {
  const volatile uint32_t* count = object_count;
  return uint64_t{DlcloseCount()} << 32 | (count != nullptr ? *count : CountObjects());
}

}  // namespace gpuguard
