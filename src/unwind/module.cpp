#include "unwind/module.h"

#include <algorithm>
#include <cstring>

namespace gpuguard::unwind {
namespace {

uint32_t GnuHash(std::string_view name) {
  uint32_t hash = 5381;
  for (const char letter : name) hash = hash * 33 + static_cast<uint8_t>(letter);
  return hash;
}

}  // namespace

Module::Module(const dl_phdr_info& info)
    : bias_(info.dlpi_addr), headers_(info.dlpi_phdr, info.dlpi_phnum) {
  for (const Elf64_Phdr& header : headers_) {
    if (header.p_type == PT_DYNAMIC) {
      ReadDynamicSection(reinterpret_cast<const Elf64_Dyn*>(bias_ + header.p_vaddr));
    }
  }
}

void Module::ReadDynamicSection(const Elf64_Dyn* entries) {
  const auto number = [entries](int64_t tag) -> uint64_t {
    for (const Elf64_Dyn* entry = entries; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_val;
    }
    return 0;
  };
  // glibc adds the bias in place, except where the section is read-only, as in the vDSO.
  const auto pointer = [&](int64_t tag) {
    const uintptr_t value = number(tag);
    return reinterpret_cast<const void*>(value == 0 || SegmentAt(value) ? value : value + bias_);
  };
  symbols_ = static_cast<const Elf64_Sym*>(pointer(DT_SYMTAB));
  strings_ = static_cast<const char*>(pointer(DT_STRTAB));
  gnu_hash_ = static_cast<const uint32_t*>(pointer(DT_GNU_HASH));
  sysv_hash_ = static_cast<const uint32_t*>(pointer(DT_HASH));
  call_relocations_ = {static_cast<const Elf64_Rela*>(pointer(DT_JMPREL)),
                       number(DT_PLTRELSZ) / sizeof(Elf64_Rela)};
  const std::span all(static_cast<const Elf64_Rela*>(pointer(DT_RELA)),
                      number(DT_RELASZ) / sizeof(Elf64_Rela));
  // Those that name no symbol come first, and a large library has a million of them.
  data_relocations_ = all.subspan(std::min(all.size(), number(DT_RELACOUNT)));
}

template <class Predicate>
std::optional<Module> Module::Find(Predicate wanted) {
  struct Search {
    Predicate wanted;
    std::optional<Module> found;
  } search{wanted, std::nullopt};
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* data) {
        auto& state = *static_cast<Search*>(data);
        const Module module(*info);
        if (state.wanted(module)) state.found = module;
        return state.found ? 1 : 0;
      },
      &search);
  return search.found;
}

std::optional<Module> Module::Containing(uintptr_t address) {
  return Find([address](const Module& module) { return module.SegmentAt(address) != nullptr; });
}

std::optional<Module> Module::Exporting(const char* name) {
  return Find([name](const Module& module) { return module.Export(name) != 0; });
}

const Elf64_Phdr* Module::SegmentAt(uintptr_t address) const {
  for (const Elf64_Phdr& header : headers_) {
    if (header.p_type == PT_LOAD && address - bias_ - header.p_vaddr < header.p_memsz) {
      return &header;
    }
  }
  return nullptr;
}

bool Module::Defines(uint32_t index, const char* name) const {
  const Elf64_Sym& symbol = symbols_[index];
  return symbol.st_shndx != SHN_UNDEF && strcmp(strings_ + symbol.st_name, name) == 0;
}

uintptr_t Module::Export(const char* name) const {
  if (gnu_hash_ != nullptr) {
    const uint32_t bucket_count = gnu_hash_[0];
    const uint32_t first_hashed = gnu_hash_[1];
    const uint32_t filter_words = gnu_hash_[2];
    if (bucket_count == 0) return 0;
    const uint32_t* buckets = gnu_hash_ + 4 + 2 * size_t{filter_words};
    const uint32_t* chains = buckets + bucket_count;
    for (uint32_t index = buckets[GnuHash(name) % bucket_count]; index != 0; ++index) {
      if (Defines(index, name)) return bias_ + symbols_[index].st_value;
      if ((chains[index - first_hashed] & 1) != 0) break;
    }
  } else if (sysv_hash_ != nullptr) {
    const uint32_t symbol_count = sysv_hash_[1];
    for (uint32_t index = 0; index < symbol_count; ++index) {
      if (Defines(index, name)) return bias_ + symbols_[index].st_value;
    }
  }
  return 0;
}

template <class Predicate>
const Elf64_Rela* Module::FindRelocation(Predicate wanted) const {
  for (const std::span<const Elf64_Rela> table : {call_relocations_, data_relocations_}) {
    for (const Elf64_Rela& relocation : table) {
      if (wanted(relocation)) return &relocation;
    }
  }
  return nullptr;
}

std::string_view Module::NameOf(const Elf64_Rela& relocation) const {
  return strings_ + symbols_[ELF64_R_SYM(relocation.r_info)].st_name;
}

bool Module::Imports(std::string_view name) const {
  return FindRelocation([&](const Elf64_Rela& each) { return NameOf(each) == name; }) != nullptr;
}

std::string_view Module::NameOfSlot(uintptr_t slot) const {
  const Elf64_Rela* found =
      FindRelocation([&](const Elf64_Rela& each) { return bias_ + each.r_offset == slot; });
  return found != nullptr ? NameOf(*found) : std::string_view();
}

std::span<const uint8_t> Module::RestOfSegment(uintptr_t address, uint32_t flags) const {
  const Elf64_Phdr* segment = SegmentAt(address);
  if (segment == nullptr || (segment->p_flags & flags) != flags) return {};
  return {reinterpret_cast<const uint8_t*>(address),
          bias_ + segment->p_vaddr + segment->p_memsz - address};
}

std::span<const uint8_t> Module::DataAt(uintptr_t address) const {
  return RestOfSegment(address, PF_R);
}

std::span<const uint8_t> Module::CodeAt(uintptr_t address) const {
  return RestOfSegment(address, PF_R | PF_X);
}

const char* Module::FindString(const char* text) const {
  for (const Elf64_Phdr& header : headers_) {
    // Every linker puts .rodata in the segment that holds the unwind tables.
    if (header.p_type != PT_GNU_EH_FRAME) continue;
    const Elf64_Phdr* segment = SegmentAt(bias_ + header.p_vaddr);
    if (segment == nullptr) break;
    return static_cast<const char*>(memmem(reinterpret_cast<const void*>(bias_ + segment->p_vaddr),
                                           segment->p_filesz, text, strlen(text) + 1));
  }
  return nullptr;
}

}  // namespace gpuguard::unwind
