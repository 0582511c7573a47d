#pragma once

#include <elf.h>

#include <cstdint>
#include <cstring>
#include <functional>
#include <span>
#include <string>
#include <string_view>

// A dump can be as large as a GPU's memory, have a million sections, and hold other ELF files. So
// it is read in pieces, and every piece counts against one allowance.
namespace gpuguard::coredump {

class Source {
 public:
  // `read` fills all of its buffer from that offset, or returns false.
  using Read = std::function<bool(uint64_t offset, std::span<char> buffer)>;

  Source(uint64_t size, Read read) : size_(size), read_(std::move(read)) {}

  uint64_t size() const { return size_; }
  bool exhausted() const { return allowance_ == 0; }
  // Empty unless it is all there, and neither too large nor past the allowance.
  std::string Get(uint64_t offset, uint64_t size);

 private:
  uint64_t size_;
  Read read_;
  uint64_t allowance_ = uint64_t{1} << 30;
};

// The record at `offset`. Tables' rows grow with the driver, so what `bytes` lacks of it is zero.
template <class Record>
Record RecordAt(std::string_view bytes, size_t offset = 0) {
  Record record{};
  if (offset < bytes.size()) bytes.copy(reinterpret_cast<char*>(&record), sizeof record, offset);
  return record;
}

// Up to the next zero byte; empty if `offset` is outside.
std::string_view StringAt(std::string_view table, uint64_t offset);

// An ELF file for NVIDIA's GPUs, in a part of a source.
class ElfImage {
 public:
  ElfImage(Source& source, uint64_t offset, uint64_t size);

  const Elf64_Ehdr& header() const { return header_; }
  bool is_for_cuda() const;
  // Whether its table of sections is all there.
  bool is_whole() const { return sections_ != 0; }

  void ForEachSection(const std::function<void(uint32_t index, const Elf64_Shdr&)>& visit) const;
  Elf64_Shdr Section(uint64_t index) const;
  std::string SectionNames() const;
  std::string Read(const Elf64_Shdr& section) const;
  ElfImage Nested(const Elf64_Shdr& section) const;

 private:
  bool Holds(uint64_t offset, uint64_t size) const;
  std::string Read(uint64_t offset, uint64_t size) const;

  Source& source_;
  uint64_t offset_;
  uint64_t size_;
  Elf64_Ehdr header_;
  uint32_t sections_ = 0;
};

}  // namespace gpuguard::coredump
