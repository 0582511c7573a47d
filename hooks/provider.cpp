#include "hooks/provider.h"

#include <dlfcn.h>
#include <link.h>

#include <cerrno>
#include <new>

#include "base/at_start.h"
#include "base/dl_error.h"
#include "base/dynamic_section.h"
#include "base/loader.h"
#include "hooks/library.h"
#include "hooks/scope.h"
#include "preload/engine/engine.h"

// Nothing here throws, even without memory.
namespace gpuguard::hooks {

namespace {

constexpr uint64_t kForGood = UINT64_MAX;

struct Survey {
  void* first;
  bool first_is_for_all;  // It leads the global scope, whatever is loaded later.
  bool alone;
};

Survey SurveyProviders(const char* name, const char* version) {
  return AskObjects([&](const Objects& objects) {
    const std::vector<size_t> providers = objects.Providers(name, version);
    return Survey{objects.Search(providers, name, version),
                  !providers.empty() && objects.CameWithProgram(providers[0]),
                  providers.size() == 1};
  });
}

// Only the loader knows what has been opened with RTLD_GLOBAL.
void* InGlobalScope(const char* name, const char* version) {
  if (LoaderIsBusy()) return nullptr;
  const DlErrorKeeper keeper;
  void* first = Lookup(RTLD_NEXT, name);
  // Another interposer usually has no versions: dlvsym passes over it, but a reference would not.
  return AsExport(first, name, version) ? first : Lookup(RTLD_NEXT, name, version);
}

// Null if `caller` can see none of the copies.
void* ChooseCopy(const char* name, const char* version, uintptr_t caller) {
  void* local = InLocalScope(name, version, caller);
  void* global = InGlobalScope(name, version);
  if (local == nullptr || global == nullptr) return local != nullptr ? local : global;
  // A library was bound as it was loaded, and stays with its copy when a global one comes later.
  const bool global_came_later = AskObjects([&](const Objects& objects) {
    const auto place = objects.Holding(global);
    return place > objects.Holding(local) &&
           place > objects.Holding(reinterpret_cast<void*>(caller));
  });
  return global_came_later ? local : global;
}

// Narrows `binding` to the loaded segment that holds `caller`.
void NarrowTo(uintptr_t caller, Binding& binding) {
  const auto object = ObjectAt(caller);
  const Elf64_Phdr* segment = object ? object->SegmentAt(caller) : nullptr;
  binding.begin = segment != nullptr ? object->bias + segment->p_vaddr : caller;
  binding.end = binding.begin + (segment != nullptr ? segment->p_memsz : 1);
}

[[gnu::noinline]] void* Bind(const Export& symbol, uintptr_t caller) noexcept {
  const char* name = symbol.name;
  const uint32_t unloads = UnloadCount();
  const Survey survey = SurveyProviders(name, symbol.version);
  // The survey needs memory, and the call has to reach its vendor even without.
  if (survey.first == nullptr) return InAnyLibrary(name, symbol.version);
  Binding binding{0, UINTPTR_MAX, survey.first, kForGood, nullptr};
  if (!survey.first_is_for_all) {
    binding.unloads = unloads;
    NarrowTo(caller, binding);
    // A caller that can see no copy is generated code, or was reached by a tail call.
    if (void* chosen = survey.alone ? nullptr : ChooseCopy(name, symbol.version, caller)) {
      binding.real = chosen;
    }
    // The engine keeps pointers into the library. Even when we are off, the loader would have kept
    // it loaded for a caller that bound to it without depending on it.
    if (preload::IsEnabled() || InLocalScope(name, symbol.version, caller) != binding.real) {
      Pin(binding.real);
    } else {
      ObjectAt(reinterpret_cast<uintptr_t>(binding.real));  // So that its unloading is counted.
    }
  }

  // Another thread may be reading the bindings that an unload has made stale, so they are leaked.
  const Binding* older = *symbol.bindings;
  if (older != nullptr && older->unloads >= UnloadCount()) binding.next = older;
  if (const auto* kept = new (std::nothrow) Binding(binding)) *symbol.bindings = kept;
  return binding.real;
}

}  // namespace

void* Resolve(const Export& symbol, uintptr_t caller) noexcept {
  if (void* real = Recall(*symbol.bindings, caller)) return real;
  const int saved_errno = errno;
  void* real = Bind(symbol, caller);
  errno = saved_errno;
  return real;
}

void* InLocalScope(const char* name, const char* version, uintptr_t caller) {
  return AskObjects([&](const Objects& objects) {
    const auto place = objects.Holding(reinterpret_cast<void*>(caller));
    return place ? objects.Search(objects.LocalScopeOf(*place), name, version) : nullptr;
  });
}

GPUGUARD_AT_START void* InAnyLibrary(const char* name, const char* version) {
  std::optional<Definition> found;
  HoldObjects([&](const LinkMaps& maps) {
    bool after_us = false;
    for (const link_map* map = maps.First(); map != nullptr && !found; map = maps.After(map)) {
      if (after_us) found = DynamicSection(*map).Find(name, version);
      after_us = after_us || map->l_ld == _DYNAMIC;
    }
  });
  return found ? found->address : nullptr;
}

}  // namespace gpuguard::hooks
