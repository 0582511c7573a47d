#include "base/symbol_table.h"

#include <algorithm>
#include <cstring>

namespace gpuguard {
namespace {

// Drops a symbol version, and the marks of the pieces and copies that compilers make of a function.
std::string WithoutSuffixes(std::string name) {
  for (const char* suffix :
       {"@", ".cold", ".part.", ".isra.", ".constprop.", ".lto_priv.", ".llvm.", ".localalias"}) {
    name.resize(std::min(name.size(), name.find(suffix, 1)));
  }
  return name;
}

// Returns the section that holds their names.
template <class Visit>
Elf64_Shdr ForEachFunction(const ElfFile& file, Visit visit) {
  const std::vector<Elf64_Shdr>& sections = file.sections();
  auto table = std::ranges::find(sections, Elf64_Word{SHT_SYMTAB}, &Elf64_Shdr::sh_type);
  if (table == sections.end()) {
    table = std::ranges::find(sections, Elf64_Word{SHT_DYNSYM}, &Elf64_Shdr::sh_type);
  }
  if (table == sections.end() || table->sh_link >= sections.size()) return {};

  constexpr uint64_t kChunk = 4096 * sizeof(Elf64_Sym);
  for (uint64_t done = 0; done < table->sh_size; done += kChunk) {
    const std::string bytes =
        file.Read(table->sh_offset + done, std::min(kChunk, table->sh_size - done));
    if (bytes.empty()) break;
    Elf64_Sym symbol;
    for (size_t at = 0; at + sizeof(symbol) <= bytes.size(); at += sizeof(symbol)) {
      std::memcpy(&symbol, bytes.data() + at, sizeof(symbol));
      const int type = ELF64_ST_TYPE(symbol.st_info);
      if ((type == STT_FUNC || type == STT_GNU_IFUNC) && symbol.st_shndx != SHN_UNDEF) {
        visit(symbol);
      }
    }
  }
  return sections[table->sh_link];
}

}  // namespace

std::optional<uint64_t> FindFunction(const ElfFile& file, std::string_view name) {
  std::vector<std::pair<uint32_t, uint64_t>> functions;
  const std::string names = file.Read(ForEachFunction(file, [&](const Elf64_Sym& symbol) {
    functions.emplace_back(symbol.st_name, symbol.st_value);
  }));
  for (const auto& [at, address] : functions) {
    if (at < names.size() && names.c_str() + at == name) return address;
  }
  return std::nullopt;
}

SymbolTable::SymbolTable(const ElfFile& file) {
  // Global symbols follow local ones, so they win among aliases.
  names_ = ForEachFunction(file, [this](const Elf64_Sym& symbol) {
    name_offsets_.Add(symbol.st_value, symbol.st_value + symbol.st_size, symbol.st_name);
  });
  name_offsets_.Finish();
}

std::string SymbolTable::NameAt(const ElfFile& file, uint64_t address) {
  const uint32_t* offset = name_offsets_.Find(address);
  if (offset == nullptr || *offset >= names_.sh_size) return {};
  constexpr uint64_t kLongestName = 16384;
  const std::string bytes =
      file.Read(names_.sh_offset + *offset, std::min(kLongestName, names_.sh_size - *offset));
  return WithoutSuffixes(bytes.substr(0, bytes.find('\0')));
}

}  // namespace gpuguard
