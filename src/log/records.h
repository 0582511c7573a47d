#pragma once

#include <unistd.h>

#include <algorithm>
#include <vector>

#include "log/heap_index.h"

namespace gpuguard::log {

// Reads the start of a section without mapping it.
template <class Record>
std::vector<Record> FirstRecords(int descriptor, const Section& section, size_t most) {
  std::vector<Record> records(std::min<size_t>(most, section.capacity));
  const ssize_t bytes = pread(descriptor, records.data(), records.size() * sizeof(Record),
                              static_cast<off_t>(section.offset));
  records.resize(std::max<ssize_t>(bytes, 0) / sizeof(Record));
  return records;
}

// The texts that say whose log it is, and the records in the heap's first `most` bytes.
inline HeapView FirstNames(int descriptor, const Header& header, size_t most) {
  const auto index = std::make_shared<HeapIndex>();
  for (const SectionId id : {kProcess, kHeap}) {
    const Section& section = header.sections[id];
    const auto bytes = FirstRecords<char>(
        descriptor, section, std::min<uint64_t>(section.used, id == kHeap ? most : kHeaderSize));
    index->AddCopy({bytes.data(), bytes.size()});
  }
  return HeapView(index);
}

}  // namespace gpuguard::log
