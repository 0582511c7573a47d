#include "tests/sim/hsa/code_object.h"

#include <elf.h>

#include <algorithm>
#include <cstring>

#include "tests/sim/model/diagnostics.h"

namespace gpuguard::sim::hsa {
namespace {

using Bytes = std::span<const uint8_t>;

constexpr uint32_t kMetadataNote = 32;

Bytes Part(Bytes bytes, size_t offset, size_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) Fail("a code object is cut short");
  return bytes.subspan(offset, size);
}

// Copied, since a code object inside a fat binary need not be aligned.
template <class T>
std::vector<T> Table(Bytes bytes, size_t offset, size_t count) {
  const Bytes part = Part(bytes, offset, count * sizeof(T));
  std::vector<T> table(count);
  std::ranges::copy(part, reinterpret_cast<uint8_t*>(table.data()));
  return table;
}

size_t Padded(size_t size) { return (size + 3) / 4 * 4; }

void ReadNotes(Bytes notes, CodeObject& object) {
  for (size_t offset = 0; offset < notes.size();) {
    const Elf64_Nhdr note = Table<Elf64_Nhdr>(notes, offset, 1)[0];
    offset += sizeof note + Padded(note.n_namesz);
    if (note.n_type == kMetadataNote) {
      object.kernels.merge(ReadMetadata(Part(notes, offset, note.n_descsz)));
    }
    offset += Padded(note.n_descsz);
  }
}

void ReadSymbols(Bytes file, const Elf64_Shdr& table, const Elf64_Shdr& names, CodeObject& object) {
  for (const auto& symbol :
       Table<Elf64_Sym>(file, table.sh_offset, table.sh_size / sizeof(Elf64_Sym))) {
    if (symbol.st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT) continue;
    const Bytes name = Part(file, names.sh_offset + symbol.st_name, names.sh_size - symbol.st_name);
    object.symbols[std::string(name.begin(), std::ranges::find(name, 0))] = {
        symbol.st_value, symbol.st_value + symbol.st_size};
  }
}

}  // namespace

std::optional<CodeObject> ReadCodeObject(Bytes file) {
  if (file.size() < sizeof(Elf64_Ehdr)) return std::nullopt;
  const Elf64_Ehdr header = Table<Elf64_Ehdr>(file, 0, 1)[0];
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_machine != EM_AMDGPU) {
    return std::nullopt;
  }
  CodeObject object;
  for (const auto& segment : Table<Elf64_Phdr>(file, header.e_phoff, header.e_phnum)) {
    const Bytes content = Part(file, segment.p_offset, segment.p_filesz);
    if (segment.p_type == PT_NOTE) ReadNotes(content, object);
    if (segment.p_type != PT_LOAD) continue;
    const size_t end = segment.p_vaddr + std::max(segment.p_memsz, segment.p_filesz);
    object.image.resize(std::max(object.image.size(), end));
    std::ranges::copy(content, object.image.data() + segment.p_vaddr);
  }
  const auto sections = Table<Elf64_Shdr>(file, header.e_shoff, header.e_shnum);
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type == SHT_DYNSYM) {
      ReadSymbols(file, section, sections.at(section.sh_link), object);
    }
  }
  return object;
}

}  // namespace gpuguard::sim::hsa
