#include "analysis/coredump/elf_image.h"

#include <algorithm>

namespace gpuguard::coredump {

std::string Source::Get(uint64_t offset, uint64_t size) {
  constexpr uint64_t kLargestPiece = uint64_t{64} << 20;
  constexpr uint64_t kCostOfCall = 1024;
  if (offset > size_ || size > size_ - offset || size > kLargestPiece) return {};
  allowance_ -= std::min(allowance_, size + kCostOfCall);
  if (exhausted()) return {};
  std::string bytes(size, '\0');
  if (!read_(offset, bytes)) bytes.clear();
  return bytes;
}

std::string_view StringAt(std::string_view table, uint64_t offset) {
  // Far more than any real name has.
  constexpr size_t kLongest = size_t{64} << 10;
  if (offset >= table.size()) return {};
  const std::string_view rest = table.substr(offset, kLongest);
  return rest.substr(0, rest.find('\0'));
}

ElfImage::ElfImage(Source& source, uint64_t offset, uint64_t size)
    : source_(source),
      offset_(offset),
      size_(size),
      header_(RecordAt<Elf64_Ehdr>(Read(0, sizeof(Elf64_Ehdr)))) {
  if (!is_for_cuda() || header_.e_shentsize != sizeof(Elf64_Shdr) || header_.e_shoff == 0) return;
  // A number that is too large for its field is in the first section's header.
  const uint64_t count = header_.e_shnum != 0 ? header_.e_shnum : Section(0).sh_size;
  if (count <= UINT32_MAX && Holds(header_.e_shoff, count * sizeof(Elf64_Shdr))) sections_ = count;
}

bool ElfImage::is_for_cuda() const {
  return std::memcmp(header_.e_ident, ELFMAG, SELFMAG) == 0 &&
         header_.e_ident[EI_CLASS] == ELFCLASS64 && header_.e_machine == EM_CUDA;
}

bool ElfImage::Holds(uint64_t offset, uint64_t size) const {
  return offset <= size_ && size <= size_ - offset;
}

std::string ElfImage::Read(uint64_t offset, uint64_t size) const {
  return Holds(offset, size) ? source_.Get(offset_ + offset, size) : "";
}

std::string ElfImage::Read(const Elf64_Shdr& section) const {
  return Read(section.sh_offset, section.sh_size);
}

ElfImage ElfImage::Nested(const Elf64_Shdr& section) const {
  const bool inside = Holds(section.sh_offset, section.sh_size);
  return {source_, inside ? offset_ + section.sh_offset : 0, inside ? section.sh_size : 0};
}

Elf64_Shdr ElfImage::Section(uint64_t index) const {
  return RecordAt<Elf64_Shdr>(
      Read(header_.e_shoff + index * sizeof(Elf64_Shdr), sizeof(Elf64_Shdr)));
}

std::string ElfImage::SectionNames() const {
  return Read(Section(header_.e_shstrndx != SHN_XINDEX ? header_.e_shstrndx : Section(0).sh_link));
}

void ElfImage::ForEachSection(
    const std::function<void(uint32_t index, const Elf64_Shdr&)>& visit) const {
  constexpr uint64_t kAtOnce = 4096;
  for (uint64_t first = 0; first < sections_; first += kAtOnce) {
    const uint64_t count = std::min(kAtOnce, sections_ - first);
    const std::string table =
        Read(header_.e_shoff + first * sizeof(Elf64_Shdr), count * sizeof(Elf64_Shdr));
    if (table.empty()) return;
    for (uint64_t i = 0; i < count; ++i) {
      visit(first + i, RecordAt<Elf64_Shdr>(table, i * sizeof(Elf64_Shdr)));
    }
  }
}

}  // namespace gpuguard::coredump
