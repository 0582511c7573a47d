#include "base/elf_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/build_id.h"
#include "base/clock.h"

namespace gpuguard {
namespace {

// A damaged size must not make us read a whole gigabyte library into the host's memory.
constexpr uint64_t kLargestRead = uint64_t{64} << 20;

FileStamp ToStamp(const struct stat& status) {
  return {status.st_ino, static_cast<uint64_t>(status.st_size), Nanoseconds(status.st_mtim),
          Nanoseconds(status.st_ctim)};
}

}  // namespace

std::optional<FileStamp> StampOf(const std::string& path) {
  struct stat status;
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return ToStamp(status);
}

ElfFile::ElfFile(const std::string& path) {
  // Merely opening a device or a FIFO has effects, so look first.
  struct stat status;
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return;
  descriptor_ = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  unreadable_ = descriptor_ < 0;
  if (unreadable_ || fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) return;
  stamp_ = ToStamp(status);
  valid_ = ReadHeaders();
}

ElfFile::~ElfFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

std::string ElfFile::Read(uint64_t offset, uint64_t size) const {
  if (size > kLargestRead || offset > stamp_.size || size > stamp_.size - offset) return {};
  std::string bytes(size, '\0');
  for (uint64_t done = 0; done < size;) {
    const ssize_t count = pread(descriptor_, bytes.data() + done, size - done, offset + done);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return {};
    done += count;
  }
  return bytes;
}

std::string ElfFile::Read(const Elf64_Shdr& section) const {
  return Read(section.sh_offset, section.sh_size);
}

template <class Entry>
bool ElfFile::ReadTable(uint64_t offset, uint64_t count, std::vector<Entry>& table) const {
  const std::string bytes = Read(offset, count * sizeof(Entry));
  table.resize(bytes.size() / sizeof(Entry));
  if (!table.empty()) std::memcpy(table.data(), bytes.data(), bytes.size());
  return table.size() == count;
}

bool ElfFile::ReadHeaders() {
  std::vector<Elf64_Ehdr> headers;
  if (!ReadTable(0, 1, headers)) return false;
  const Elf64_Ehdr& header = headers[0];
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
      header.e_ident[EI_DATA] != ELFDATA2LSB ||
      !ReadTable(header.e_phoff, header.e_phnum, segments_) ||
      !ReadTable(header.e_shoff, header.e_shnum, sections_)) {
    return false;
  }
  if (header.e_shstrndx < sections_.size()) section_names_ = Read(sections_[header.e_shstrndx]);
  return true;
}

const Elf64_Shdr* ElfFile::Section(std::string_view name) const {
  for (const Elf64_Shdr& section : sections_) {
    if (section.sh_type != SHT_NOBITS && section.sh_name < section_names_.size() &&
        section_names_.c_str() + section.sh_name == name) {
      return &section;
    }
  }
  return nullptr;
}

std::string ElfFile::BuildId() const {
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type != PT_NOTE) continue;
    std::string id = BuildIdInNotes(Read(segment.p_offset, segment.p_filesz), segment.p_align);
    if (!id.empty()) return id;
  }
  // The files that dwz makes have no segments.
  const Elf64_Shdr* section = Section(".note.gnu.build-id");
  return section != nullptr && segments_.empty()
             ? BuildIdInNotes(Read(*section), section->sh_addralign)
             : std::string();
}

}  // namespace gpuguard
