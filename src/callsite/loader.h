#pragma once

#include <link.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

// Questions for the dynamic loader, asked so that they do not wait for its locks where that can be
// helped: the holder may be waiting for us, or may have been left behind by a fork.
namespace gpuguard::callsite {

// Valid while the object stays loaded.
struct LoadedObject {
  const char* name = "";  // As it was given to the loader; empty for the main executable.
  uintptr_t bias = 0;
  std::span<const Elf64_Phdr> segments;

  bool Maps(uintptr_t address, size_t size = 1) const;
};

std::optional<LoadedObject> ObjectAt(uintptr_t address) noexcept;

// The names of the loaded objects whose file name starts with `prefix`.
std::vector<std::string> ObjectsNamed(std::string_view prefix);

// Calls `visit`, which must not throw, with the first link map. None is added or removed meanwhile.
void HoldObjects(void (*visit)(const link_map* first, void* data), void* data) noexcept;

// True while dlopen, dlsym and dladdr might never return: another thread is in the loader, perhaps
// in a constructor that waits for this one, or this one is in a callback of dl_iterate_phdr.
bool LoaderIsBusy() noexcept;

// True in a child that was forked while another thread was in dl_iterate_phdr. glibc never frees
// that lock, so dl_iterate_phdr and dlopen would hang.
bool LoaderIsStuck() noexcept;

// False while dlopen would hang, or would abort because a fork cut another dlopen short.
bool CanLoadLibraries() noexcept;
// Once the destructors have run, dlopen would start each dependency again, libc too.
void NoteLibrariesEnded() noexcept;

// By the loader's own count.
uint64_t ObjectsUnloaded() noexcept;

void NoteUnload() noexcept;
uint32_t UnloadCount() noexcept;

// Changes when an object is loaded or unloaded, and is never 0. Cheap enough for every call.
uint64_t LoaderStamp() noexcept;

}  // namespace gpuguard::callsite
