#pragma once

#include <mutex>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "base/checksum.h"
#include "log/format.h"

namespace gpuguard::log {

// Appends names and stack frames to the heap section, each distinct one once. Thread-safe.
class HeapWriter {
 public:
  HeapWriter(Header& header, char* base);

  Ref AddText(std::string_view text);
  // Stacks leave the last part of the heap to names and notices. kDropped in `record` spreads.
  Ref AddStackText(std::string_view text);
  Ref Add(const ModuleRecord& record);
  Ref Add(const NativeRecord& record);
  Ref Add(const PythonRecord& record);
  // False if this notice was given before.
  bool AddNotice(std::string_view text);

  // Everything written so far; it never moves or changes.
  std::string_view Bytes() const;
  // Hold this to copy the header.
  std::mutex& mutex() { return mutex_; }

 private:
  Ref Intern(std::string_view bytes, uint64_t limit);
  Ref InternText(std::string_view text, uint64_t limit);
  template <class Record>
  Ref InternRecord(const Record& record, std::initializer_list<Ref> parts);

  Header& header_;
  Section& section_;
  char* const data_;
  const uint64_t stack_limit_;
  Checksum sum_;
  std::mutex mutex_;
  std::unordered_map<std::string_view, Ref> known_;
  std::unordered_set<Ref> notices_;
};

}  // namespace gpuguard::log
