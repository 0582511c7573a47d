#include "hooks/library.h"

#include <dlfcn.h>
#include <link.h>

#include "hooks/early.h"

// The linker marks where this library and its code begin and end.
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[], _etext[];

namespace gpuguard::hooks {
namespace {

#ifdef __x86_64__
constexpr char kOldestGlibc[] = "GLIBC_2.2.5";
#else
constexpr char kOldestGlibc[] = "GLIBC_2.17";
#endif

// Null for the executable, whose symbols are all global.
const char* PathOf(const void* address) {
  Dl_info info{};
  link_map* map = nullptr;
  const bool found = dladdr1(address, &info, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP) != 0;
  return found && map->l_name[0] != '\0' ? map->l_name : nullptr;
}

}  // namespace

// Found on first use: another library's constructor can get here before ours has run.
GPUGUARD_EARLY Dlsym NextDlsym() {
  static Dlsym cached = nullptr;
  Dlsym next = __atomic_load_n(&cached, __ATOMIC_RELAXED);
  if (next == nullptr) {
    // Another preload may wrap dlsym too, and a look-up by version passes over its wrapper.
    const auto glibc = reinterpret_cast<Dlsym>(dlvsym(RTLD_NEXT, "dlsym", kOldestGlibc));
    next = reinterpret_cast<Dlsym>(glibc(RTLD_NEXT, "dlsym"));
    __atomic_store_n(&cached, next, __ATOMIC_RELAXED);
  }
  return next;
}

int NextDlclose(void* handle) {
  return reinterpret_cast<int (*)(void*)>(Lookup(RTLD_NEXT, "dlclose"))(handle);
}

void* Lookup(void* handle, const char* name, const char* version) {
  void* found = *version != '\0' ? dlvsym(handle, name, version) : NextDlsym()(handle, name);
  // No tail call: the loader judges by the return address.
  asm volatile("" ::: "memory");
  return found;
}

void* LookupIn(const char* path, const char* name, const char* version) {
  void* handle = path != nullptr ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  if (handle == nullptr) return nullptr;
  void* found = Lookup(handle, name, version);
  NextDlclose(handle);
  return IsOurs(found) ? nullptr : found;
}

void* LookupBeside(const void* address, const char* name, const char* version) {
  return LookupIn(PathOf(address), name, version);
}

bool IsOurs(const void* address) { return address >= __ehdr_start && address < _etext; }

void Pin(const void* address) {
  if (const char* path = PathOf(address)) dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
}

bool IsUnversioned(const void* address) {
  Dl_info info{};
  link_map* map = nullptr;
  const ElfW(Sym)* symbol = nullptr;
  if (dladdr1(address, &info, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP) == 0 ||
      dladdr1(address, &info, (void**)&symbol, RTLD_DL_SYMENT) == 0 || symbol == nullptr) {
    return false;
  }
  const ElfW(Sym)* symbols = nullptr;
  const ElfW(Half)* versions = nullptr;
  for (const ElfW(Dyn)* entry = map->l_ld; entry->d_tag != DT_NULL; ++entry) {
    // The loader leaves these as offsets where the dynamic section is read-only.
    const uintptr_t at = entry->d_un.d_ptr + (entry->d_un.d_ptr < map->l_addr ? map->l_addr : 0);
    if (entry->d_tag == DT_SYMTAB) symbols = reinterpret_cast<const ElfW(Sym)*>(at);
    if (entry->d_tag == DT_VERSYM) versions = reinterpret_cast<const ElfW(Half)*>(at);
  }
  return versions == nullptr || symbols == nullptr || versions[symbol - symbols] <= VER_NDX_GLOBAL;
}

}  // namespace gpuguard::hooks
