#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/elf_file.h"
#include "base/range_index.h"

namespace gpuguard {

// The functions of .symtab, or else of .dynsym. Their names, which can take hundreds of megabytes,
// stay in the file.
class SymbolTable {
 public:
  explicit SymbolTable(const ElfFile& file);

  // The mangled name, or an empty string. `file` is the same file, opened again.
  std::string NameAt(const ElfFile& file, uint64_t address);

 private:
  RangeIndex<uint32_t> name_offsets_;
  Elf64_Shdr names_ = {};
};

// The address in the file of that table's function of this name.
std::optional<uint64_t> FindFunction(const ElfFile& file, std::string_view name);

}  // namespace gpuguard
