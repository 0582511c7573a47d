#include "base/dynamic_section.h"

#include <sys/auxv.h>

#include <algorithm>
#include <cstring>

namespace gpuguard {
namespace {

constexpr Elf64_Half kNotDefault = 0x8000;

uint32_t GnuHash(std::string_view name) {
  uint32_t hash = 5381;
  for (const char letter : name) hash = hash * 33 + static_cast<uint8_t>(letter);
  return hash;
}

template <class T>
const T* After(const void* start, size_t bytes) {
  return reinterpret_cast<const T*>(static_cast<const char*>(start) + bytes);
}

struct GnuHashTable {
  explicit GnuHashTable(const uint32_t* words)
      : buckets(After<uint32_t>(words + 4, words[2] * sizeof(uint64_t)), words[0]),
        first_hashed(words[1]) {}

  // A symbol's hash, whose lowest bit says that its bucket ends there.
  uint32_t Link(uint32_t index) const {
    return (buckets.data() + buckets.size())[index - first_hashed];
  }

  std::span<const uint32_t> buckets;
  uint32_t first_hashed;
};

}  // namespace

uintptr_t DynamicSection::Value(Elf64_Sxword tag) const {
  for (const Elf64_Dyn* entry = entries_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

// The loader relocates only some of these entries, and only where the section is writable. The vDSO
// of gVisor and of old kernels is linked for the top of memory, so its entries count as negative.
template <class T>
const T* DynamicSection::Table(Elf64_Sxword tag) const {
  const uintptr_t value = Value(tag);
  if (value == 0) return nullptr;
  const bool relocated = tag != DT_VERDEF && tag != DT_VERNEED &&
                         static_cast<intptr_t>(value) >= static_cast<intptr_t>(bias_);
  return reinterpret_cast<const T*>(relocated ? value : value + bias_);
}

DynamicSection::DynamicSection(uintptr_t bias, const Elf64_Dyn* entries)
    : bias_(bias),
      entries_(entries),
      symbols_(Table<Elf64_Sym>(DT_SYMTAB)),
      strings_(Table<char>(DT_STRTAB)) {}

std::string_view DynamicSection::VersionName(Elf64_Half index) const {
  for (const auto* version = Table<Elf64_Verdef>(DT_VERDEF); version != nullptr;
       version = version->vd_next != 0 ? After<Elf64_Verdef>(version, version->vd_next) : nullptr) {
    if (version->vd_ndx != index) continue;
    return strings_ + After<Elf64_Verdaux>(version, version->vd_aux)->vda_name;
  }
  return {};
}

std::optional<Definition> DynamicSection::Match(uint32_t index, const char* name,
                                                const char* version) const {
  const Elf64_Sym& symbol = symbols_[index];
  if (symbol.st_shndx == SHN_UNDEF || ELF64_ST_BIND(symbol.st_info) == STB_LOCAL ||
      std::strcmp(strings_ + symbol.st_name, name) != 0) {
    return std::nullopt;
  }
  const auto* versions = Table<Elf64_Half>(DT_VERSYM);
  const Elf64_Half own = versions != nullptr ? versions[index] : VER_NDX_GLOBAL;
  const bool versioned = own > VER_NDX_GLOBAL;
  if (versioned &&
      (*version == '\0' ? (own & kNotDefault) != 0 : VersionName(own & ~kNotDefault) != version)) {
    return std::nullopt;
  }
  auto* address = reinterpret_cast<void*>(bias_ + symbol.st_value);
  if (ELF64_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC) {
    address = reinterpret_cast<void* (*)(uint64_t)>(address)(getauxval(AT_HWCAP));
  }
  return Definition{address, versioned, ELF64_ST_TYPE(symbol.st_info) == STT_FUNC, symbol.st_size};
}

std::optional<Definition> DynamicSection::Find(const char* name, const char* version) const {
  if (const auto* table = Table<uint32_t>(DT_GNU_HASH); table != nullptr && table[0] != 0) {
    const GnuHashTable hashed(table);
    const uint32_t hash = GnuHash(name);
    for (uint32_t index = hashed.buckets[hash % hashed.buckets.size()]; index != 0; ++index) {
      const uint32_t link = hashed.Link(index);
      if ((link | 1) == (hash | 1)) {
        if (const auto found = Match(index, name, version)) return found;
      }
      if ((link & 1) != 0) break;
    }
  } else if (const auto* old_table = Table<uint32_t>(DT_HASH)) {
    const uint32_t symbol_count = old_table[1];
    for (uint32_t index = 1; index < symbol_count; ++index) {
      if (const auto found = Match(index, name, version)) return found;
    }
  }
  return std::nullopt;
}

uint32_t DynamicSection::CountSymbols() const {
  if (const auto* old_table = Table<uint32_t>(DT_HASH)) return old_table[1];
  const auto* table = Table<uint32_t>(DT_GNU_HASH);
  if (table == nullptr || table[0] == 0) return 0;
  const GnuHashTable hashed(table);
  uint32_t last = std::ranges::max(hashed.buckets);
  while (last != 0 && (hashed.Link(last) & 1) == 0) ++last;
  return last + 1;
}

std::string_view DynamicSection::FunctionAt(uintptr_t address) const {
  for (const Elf64_Sym& symbol : std::span(symbols_, CountSymbols())) {
    if (symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC &&
        address - bias_ - symbol.st_value < symbol.st_size) {
      return strings_ + symbol.st_name;
    }
  }
  return {};
}

std::array<std::span<const Elf64_Rela>, 2> DynamicSection::Relocations() const {
  const std::span calls(Table<Elf64_Rela>(DT_JMPREL), Value(DT_PLTRELSZ) / sizeof(Elf64_Rela));
  const std::span data(Table<Elf64_Rela>(DT_RELA), Value(DT_RELASZ) / sizeof(Elf64_Rela));
  // Those that name no symbol come first, and a large library has a million of them.
  return {calls, data.subspan(std::min(data.size(), Value(DT_RELACOUNT)))};
}

const char* DynamicSection::NameOf(const Elf64_Rela& relocation) const {
  return strings_ + symbols_[ELF64_R_SYM(relocation.r_info)].st_name;
}

const char* DynamicSection::VersionOf(const Elf64_Rela& relocation) const {
  const auto* versions = Table<Elf64_Half>(DT_VERSYM);
  if (versions == nullptr) return "";
  const Elf64_Half index = versions[ELF64_R_SYM(relocation.r_info)] & ~kNotDefault;
  if (index <= VER_NDX_GLOBAL) return "";
  for (const auto* file = Table<Elf64_Verneed>(DT_VERNEED); file != nullptr;
       file = file->vn_next != 0 ? After<Elf64_Verneed>(file, file->vn_next) : nullptr) {
    const auto* needed = After<Elf64_Vernaux>(file, file->vn_aux);
    for (int i = 0; i < file->vn_cnt;
         ++i, needed = After<Elf64_Vernaux>(needed, needed->vna_next)) {
      if ((needed->vna_other & ~kNotDefault) == index) return strings_ + needed->vna_name;
    }
  }
  const std::string_view own = VersionName(index);
  return own.empty() ? "" : own.data();
}

bool DynamicSection::IsImport(const Elf64_Rela& relocation) const {
  const size_t index = ELF64_R_SYM(relocation.r_info);
  return index != 0 && symbols_[index].st_shndx == SHN_UNDEF;
}

bool DynamicSection::IsWeakImport(const Elf64_Rela& relocation) const {
  return IsImport(relocation) &&
         ELF64_ST_BIND(symbols_[ELF64_R_SYM(relocation.r_info)].st_info) == STB_WEAK;
}

std::string_view DynamicSection::Soname() const {
  const uintptr_t offset = Value(DT_SONAME);
  return offset != 0 ? strings_ + offset : "";
}

std::vector<std::string_view> DynamicSection::Needed() const {
  std::vector<std::string_view> names;
  for (const Elf64_Dyn* entry = entries_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_NEEDED) names.emplace_back(strings_ + entry->d_un.d_val);
  }
  return names;
}

}  // namespace gpuguard
