#include "base/imports.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/dynamic_section.h"
#include "base/loader.h"

namespace gpuguard {
namespace {

// Sets the protection of the pages that the loader made read-only after relocating them.
bool ProtectRelro(const LoadedObject& object, int protection) {
  const uintptr_t page_mask = -static_cast<uintptr_t>(getpagesize());
  for (const Elf64_Phdr& segment : object.segments) {
    if (segment.p_type != PT_GNU_RELRO) continue;
    const uintptr_t begin = (object.bias + segment.p_vaddr) & page_mask;
    const uintptr_t end = (object.bias + segment.p_vaddr + segment.p_memsz) & page_mask;
    return mprotect(reinterpret_cast<void*>(begin), end - begin, protection) == 0;
  }
  return true;
}

void RedirectTable(const link_map& library, std::span<const Elf64_Rela> relocations,
                   std::span<const Redirection> redirections) {
  const DynamicSection dynamic(library);
  for (const Elf64_Rela& relocation : relocations) {
    const std::string_view name = dynamic.NameOf(relocation);
    for (const Redirection& redirection : redirections) {
      if (name != redirection.name) continue;
      *reinterpret_cast<void**>(library.l_addr + relocation.r_offset) = redirection.replacement;
    }
  }
}

}  // namespace

bool RedirectImports(const link_map& library, std::span<const Redirection> redirections) {
  const std::optional<LoadedObject> object = ObjectAt(reinterpret_cast<uintptr_t>(library.l_ld));
  if (!object || !ProtectRelro(*object, PROT_READ | PROT_WRITE)) return false;
  for (const auto table : DynamicSection(library).Relocations()) {
    RedirectTable(library, table, redirections);
  }
  ProtectRelro(*object, PROT_READ);
  return true;
}

void OverwritePointer(uintptr_t slot, const void* replacement) {
  const std::optional<LoadedObject> object = ObjectAt(slot);
  const Elf64_Phdr* segment = object ? object->SegmentAt(slot) : nullptr;
  if (segment == nullptr || (segment->p_flags & PF_W) == 0 ||
      !ProtectRelro(*object, PROT_READ | PROT_WRITE)) {
    return;
  }
  __atomic_store_n(reinterpret_cast<const void**>(slot), replacement, __ATOMIC_RELEASE);
  ProtectRelro(*object, PROT_READ);
}

}  // namespace gpuguard
