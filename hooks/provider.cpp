#include "hooks/provider.h"

#include <dlfcn.h>
#include <link.h>

#include <cerrno>
#include <new>

#include "callsite/loader.h"
#include "hooks/library.h"
#include "support/dl_error.h"

// Nothing here throws, even without memory: the host's call has to reach its vendor.
namespace gpuguard::hooks {

// Callers from `begin` to `end` get `real`. Two copies of a runtime can be loaded at once.
struct Export::Binding {
  uintptr_t begin;
  uintptr_t end;
  void* real;
  uint64_t unloads;
  const Binding* next;
};

namespace {

constexpr uint64_t kForGood = UINT64_MAX;

void* InGlobalScope(const char* name, const char* version) {
  void* first = Lookup(RTLD_NEXT, name);
  // Another interposer usually has no versions, and the loader would bind any version to it.
  if (*version == '\0' || (first != nullptr && IsUnversioned(first))) return first;
  return Lookup(RTLD_NEXT, name, version);
}

// Narrows `binding` to the loaded segment that holds `caller`.
void NarrowTo(uintptr_t caller, Export::Binding& binding) {
  binding.begin = caller;
  binding.end = caller + 1;
  const auto object = callsite::ObjectAt(caller);
  if (!object) return;
  for (const Elf64_Phdr& segment : object->segments) {
    const uintptr_t begin = object->bias + segment.p_vaddr;
    if (segment.p_type != PT_LOAD || caller - begin >= segment.p_memsz) continue;
    binding.begin = begin;
    binding.end = begin + segment.p_memsz;
  }
}

[[gnu::noinline]] void* Bind(Export& symbol, uintptr_t caller) noexcept {
  const DlErrorKeeper keeper;
  const char* name = symbol.row->api.name;
  Export::Binding binding{0, UINTPTR_MAX, InGlobalScope(name, symbol.version), kForGood, nullptr};
  if (binding.real == nullptr) {
    binding.unloads = callsite::UnloadCount();
    NarrowTo(caller, binding);
    binding.real = LookupBeside(reinterpret_cast<void*>(caller), name, symbol.version);
  }
  // The true caller made a tail call, or relies on a library that something else loaded.
  if (binding.real == nullptr) binding.real = InAnyLibrary(name, symbol.version);
  if (binding.real == nullptr) return nullptr;
  Pin(binding.real);

  // Another thread may be reading the bindings that an unload has made stale, so they are leaked.
  const Export::Binding* older = symbol.bindings;
  if (older != nullptr && older->unloads >= callsite::UnloadCount()) binding.next = older;
  if (const auto* kept = new (std::nothrow) Export::Binding(binding)) symbol.bindings = kept;
  return binding.real;
}

}  // namespace

void* Resolve(Export& symbol, uintptr_t caller) noexcept {
  for (const Export::Binding* known = symbol.bindings; known != nullptr; known = known->next) {
    if (known->begin <= caller && caller < known->end &&
        known->unloads >= callsite::UnloadCount()) {
      return known->real;
    }
  }
  const int saved_errno = errno;
  void* real = Bind(symbol, caller);
  errno = saved_errno;
  return real;
}

void* AsCallerSees(const char* name, const char* version, uintptr_t caller) {
  void* global = InGlobalScope(name, version);
  return global != nullptr ? global : LookupBeside(reinterpret_cast<void*>(caller), name, version);
}

void* InAnyLibrary(const char* name, const char* version) {
  try {
    for (const std::string& path : callsite::ObjectsNamed("")) {
      if (void* found = path.empty() ? nullptr : LookupIn(path.c_str(), name, version))
        return found;
    }
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
  return nullptr;
}

}  // namespace gpuguard::hooks
