#pragma once

#include <elf.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpuguard {

// Tells one state of a file from another.
struct FileStamp {
  uint64_t inode = 0;
  uint64_t size = 0;
  uint64_t modified_ns = 0;
  uint64_t changed_ns = 0;

  bool operator==(const FileStamp&) const = default;
};

// Nothing if `path` cannot be reached.
std::optional<FileStamp> StampOf(const std::string& path);

// A 64-bit little-endian ELF file that may be damaged in any way. It is read and never mapped, so
// that it can shrink without a SIGBUS. Holds a descriptor: do not keep one.
class ElfFile {
 public:
  explicit ElfFile(const std::string& path);
  ~ElfFile();
  ElfFile(const ElfFile&) = delete;
  ElfFile& operator=(const ElfFile&) = delete;

  // The path leads to something, but we may not or cannot open it.
  bool unreadable() const { return unreadable_; }
  // A regular file whose headers are all there.
  bool valid() const { return valid_; }
  int descriptor() const { return descriptor_; }
  const FileStamp& stamp() const { return stamp_; }
  const std::vector<Elf64_Phdr>& segments() const { return segments_; }
  const std::vector<Elf64_Shdr>& sections() const { return sections_; }

  // Null if there is none, or if its content was left out of this file.
  const Elf64_Shdr* Section(std::string_view name) const;
  std::string BuildId() const;
  // Empty unless the whole range is in the file.
  std::string Read(uint64_t offset, uint64_t size) const;
  std::string Read(const Elf64_Shdr& section) const;

 private:
  template <class Entry>
  bool ReadTable(uint64_t offset, uint64_t count, std::vector<Entry>& table) const;
  bool ReadHeaders();

  int descriptor_ = -1;
  bool unreadable_ = false;
  bool valid_ = false;
  FileStamp stamp_;
  std::vector<Elf64_Phdr> segments_;
  std::vector<Elf64_Shdr> sections_;
  std::string section_names_;
};

}  // namespace gpuguard
