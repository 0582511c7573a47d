// gpuguard.enable(): gives this library, opened by a running program, the place of a preload.

#include <dlfcn.h>

#include <algorithm>
#include <new>
#include <span>

#include "base/clock.h"
#include "base/dl_error.h"
#include "base/forks.h"
#include "base/imports.h"
#include "base/late_load.h"
#include "base/status.h"
#include "hooks/kept_functions.h"
#include "hooks/library.h"
#include "hooks/lookup.h"
#include "hooks/provider.h"
#include "hooks/scope.h"
#include "preload/record/host_thread.h"

namespace gpuguard::hooks {
namespace {

// The loader comes after every preload in its own list, and before all that is opened later.
[[gnu::constructor(101)]] void NoteLateLoad() {
  bool after_loader = false;
  for (const link_map* map = _r_debug.r_map; map != nullptr; map = map->l_next) {
    if (map->l_ld == _DYNAMIC) {
      if (after_loader) late_library = map;
      return;
    }
    after_loader = after_loader || map->l_addr == _r_debug.r_ldbase;
  }
}

// Before the vendor's library has started, each of these queries fails and changes nothing.
template <class... Arguments>
bool VendorAnswers(const char* name, Arguments... arguments) {
  const auto query = reinterpret_cast<int (*)(Arguments...)>(InAnyLibrary(name, ""));
  return query != nullptr && query(arguments...) == kSuccess;
}

bool HasCudaContext(int devices) {
  Address current = 0;
  if (VendorAnswers("cuCtxGetCurrent", &current) && current != 0) return true;
  for (int device = 0; device < devices; ++device) {
    unsigned flags = 0;
    int active = 0;
    if (VendorAnswers("cuDevicePrimaryCtxGetState", device, &flags, &active) && active != 0) {
      return true;
    }
  }
  return false;
}

bool HasRocmStarted() {
  constexpr int kTimestamp = 2;
  uint64_t time = 0;
  return VendorAnswers("hsa_system_get_info", kTimestamp, &time);
}

// From the back, so that a look-up that is under way on another thread passes over no library.
void LeadGlobalScope() {
  const std::span<const link_map*> scope = GlobalScope();
  const size_t ours = std::ranges::find(scope, late_library) - scope.begin();
  for (size_t place = ours; place > 1; --place) {
    __atomic_store_n(&scope[place], scope[place - 1], __ATOMIC_SEQ_CST);
  }
  __atomic_store_n(&scope[1], late_library, __ATOMIC_SEQ_CST);
}

// A slot that is yet to be bound will find us by itself. One that was bound past the global scope,
// as with RTLD_DEEPBIND, must keep its function.
void RebindImports(const Objects& objects, const link_map& object) {
  const DynamicSection ours(*late_library);
  const DynamicSection dynamic(object);
  for (const auto table : dynamic.Relocations()) {
    for (const Elf64_Rela& relocation : table) {
      if (ELF64_R_SYM(relocation.r_info) == 0) continue;
      const char* name = dynamic.NameOf(relocation);
      const char* version = dynamic.VersionOf(relocation);
      // The loader lets a reference with no version bind to the first node of exports.map.
      const auto hook = ours.Find(name, *version != '\0' ? version : "GPUGUARD_0");
      if (!hook || !hook->is_function) continue;
      const uintptr_t slot = object.l_addr + relocation.r_offset;
      void* bound = *reinterpret_cast<void**>(slot);
      const auto provider = objects.Holding(bound);
      if (!provider || *provider <= objects.ours() ||
          objects.Search({&*provider, 1}, name, version) != bound) {
        continue;
      }
      const void* global = NextInGlobalScope(objects, name, version);
      if (global == nullptr || global == bound) OverwritePointer(slot, hook->address);
    }
  }
}

// False if another thread has begun to load a library, which the loader may still be relocating.
bool TakePlaceOfPreload() {
  const uint64_t stamp = LoaderStamp();
  if (LoaderIsBusy()) return false;
  return AskObjects([stamp](const Objects& objects) {
    if (stamp != LoaderStamp()) return false;
    LeadGlobalScope();
    for (size_t place = 0; place < objects.size(); ++place) {
      if (place != objects.ours()) RebindImports(objects, objects[place]);
    }
    return true;
  });
}

const char* Attach() {
  constexpr uint64_t kPatienceNs = 5'000'000'000;
  int devices = 0;
  const bool cuda_started = VendorAnswers("cuDeviceGetCount", &devices);
  if (cuda_started && HasCudaContext(devices)) return "this process has already used a GPU";
  if (HasRocmStarted()) return "this process has already started ROCm";
  if (GlobalScope().empty()) return "this C library's loader is not known";
  {
    const DlErrorKeeper keeper;
    const ForkDelay delay;
    if (dlopen(late_library->l_name, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL) == nullptr) {
      return "the loader will not make the library global";
    }
  }
  for (const Deadline deadline(kPatienceNs); !TakePlaceOfPreload();) {
    if (!deadline.Pause()) return "another thread keeps loading libraries";
  }
  WrapKeptFunctions();
  if (cuda_started) {
    // A second call changes nothing for the driver, and its hook does what the first one missed.
    reinterpret_cast<int (*)(unsigned)>(WrapSymbol("cuInit", InAnyLibrary("cuInit", "")))(0);
  }
  return nullptr;
}

}  // namespace
}  // namespace gpuguard::hooks

// Gives the reason why it cannot be done, or null.
extern "C" [[gnu::visibility("default")]] const char* gpuguard_attach() noexcept try {
  using namespace gpuguard;
  return late_library != nullptr && preload::IsEnabled() ? hooks::Attach() : nullptr;
} catch (const std::bad_alloc&) {
  return "there is not enough memory";
}

// Follows gpuguard_attach, once Python has replaced the functions that ctypes keeps.
extern "C" [[gnu::visibility("default")]] void gpuguard_search_heap() noexcept {
  using namespace gpuguard;
  if (late_library != nullptr && preload::IsEnabled()) {
    preload::Shielded(hooks::LookForKeptFunctions);
  }
}
