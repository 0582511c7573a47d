#pragma once

#include <unistd.h>

#include <algorithm>
#include <vector>

#include "log/format.h"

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

}  // namespace gpuguard::log
