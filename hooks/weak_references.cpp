#include "hooks/weak_references.h"

#include <array>
#include <atomic>

#include "base/at_start.h"
#include "base/dynamic_section.h"
#include "base/imports.h"
#include "base/loader.h"
#include "hooks/library.h"
#include "hooks/lookup.h"
#include "hooks/provider.h"

namespace gpuguard::hooks {
namespace {

// With the count of unloads, since a new library can get the address of an old one.
uint64_t KeyOf(const link_map& object) {
  return reinterpret_cast<uintptr_t>(object.l_ld) ^ uint64_t { DlcloseCount() } << 48;
}

// A cache that needs no malloc, which may be what dlsym is looking up.
std::atomic<uint64_t>& Seen(const link_map& object) {
  static constinit std::array<std::atomic<uint64_t>, 512> keys{};
  return keys[(reinterpret_cast<uintptr_t>(&object) * 0x9e3779b97f4a7c15 >> 32) % keys.size()];
}

void ClearIn(const link_map& object) {
  const DynamicSection dynamic(object);
  // Code that tests a weak function for null reads its address from a data relocation.
  const std::span<const Elf64_Rela> relocations = dynamic.Relocations()[1];
  for (const Elf64_Rela& relocation : relocations) {
    if (!dynamic.IsWeakImport(relocation)) continue;
    const char* name = dynamic.NameOf(relocation);
    if (FindRow(name) == nullptr || InAnyLibrary(name, "") != nullptr ||
        !IsOurs(*reinterpret_cast<void**>(object.l_addr + relocation.r_offset))) {
      continue;
    }
    const Redirection to_null[] = {{name, nullptr}};
    RedirectImports(object, to_null);
  }
}

[[gnu::constructor]] void ClearInProgram() { ClearWeakReferences(*_r_debug.r_map); }

}  // namespace

GPUGUARD_AT_START void ClearWeakReferences(const link_map& library) noexcept {
  if (Seen(library).load() == KeyOf(library)) return;
  const uint64_t stamp = LoaderStamp();
  const bool idle = LoaderIsIdle();
  HoldObjects([&](const LinkMaps& maps) {
    // Later objects include its dependencies, but another thread may still be relocating them.
    const bool all_ready = idle && stamp == LoaderStamp();
    for (const link_map* map = &library; map != nullptr; map = maps.After(map)) {
      if (Seen(*map).exchange(KeyOf(*map)) != KeyOf(*map)) ClearIn(*map);
      if (!all_ready) break;
    }
    // Among hundreds of later ones, some will have taken its slot.
    Seen(library) = KeyOf(library);
  });
}

}  // namespace gpuguard::hooks
