#include "callsite/imports.h"

#include <sys/mman.h>
#include <unistd.h>

#include "callsite/loader.h"

namespace gpuguard::callsite {
namespace {

uintptr_t DynamicValue(const link_map& library, Elf64_Sxword tag) {
  for (const Elf64_Dyn* entry = library.l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

// The loader relocates these entries only where the dynamic section is writable.
template <class T>
const T* DynamicTable(const link_map& library, Elf64_Sxword tag) {
  const uintptr_t value = DynamicValue(library, tag);
  return reinterpret_cast<const T*>(value < library.l_addr ? value + library.l_addr : value);
}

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

void RedirectTable(const link_map& library, Elf64_Sxword table_tag, Elf64_Sxword size_tag,
                   std::span<const Redirection> redirections) {
  const auto* symbols = DynamicTable<Elf64_Sym>(library, DT_SYMTAB);
  const auto* names = DynamicTable<char>(library, DT_STRTAB);
  const std::span relocations(DynamicTable<Elf64_Rela>(library, table_tag),
                              DynamicValue(library, size_tag) / sizeof(Elf64_Rela));
  for (const Elf64_Rela& relocation : relocations) {
    const std::string_view name = names + symbols[ELF64_R_SYM(relocation.r_info)].st_name;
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
  RedirectTable(library, DT_JMPREL, DT_PLTRELSZ, redirections);
  RedirectTable(library, DT_RELA, DT_RELASZ, redirections);
  ProtectRelro(*object, PROT_READ);
  return true;
}

}  // namespace gpuguard::callsite
