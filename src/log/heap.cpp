#include "log/heap.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "log/seal.h"
#include "log/shared_memory.h"

namespace gpuguard::log {
namespace {

template <class Record>
std::string_view Raw(const Record& record) {
  return {reinterpret_cast<const char*>(&record), sizeof record};
}

}  // namespace

HeapWriter::HeapWriter(Header& header, char* base)
    : header_(header),
      section_(header.sections[kHeap]),
      data_(base + section_.offset),
      stack_limit_(section_.capacity - section_.capacity / 8) {
  section_.used = kFirstRef;
}

Ref HeapWriter::Intern(std::string_view bytes, uint64_t limit) {
  if (const auto found = known_.find(bytes); found != known_.end()) return found->second;
  const uint64_t at = section_.used;
  if (at + bytes.size() > limit) {
    ++section_.dropped;
    return kDropped;
  }
  std::memcpy(data_ + at, bytes.data(), bytes.size());
  Publish(section_.used, at + bytes.size());
  Publish(header_.heap_seal, SealOf(at + bytes.size(), sum_.AddAll(std::span(bytes))));
  known_.emplace(std::string_view(data_ + at, bytes.size()), at);
  return static_cast<Ref>(at);
}

Ref HeapWriter::InternText(std::string_view text, uint64_t limit) {
  if (text.empty()) return kNone;
  text = text.substr(0, kMaxText);
  const auto length = static_cast<uint32_t>(text.size());
  return Intern(std::string(Raw(length)).append(text), limit);
}

template <class Record>
Ref HeapWriter::InternRecord(const Record& record, std::initializer_list<Ref> parts) {
  if (std::ranges::find(parts, kDropped) != parts.end()) return kDropped;
  const std::lock_guard lock(mutex_);
  return Intern(Raw(record), stack_limit_);
}

Ref HeapWriter::AddText(std::string_view text) {
  const std::lock_guard lock(mutex_);
  return InternText(text, section_.capacity);
}

Ref HeapWriter::AddStackText(std::string_view text) {
  const std::lock_guard lock(mutex_);
  return InternText(text, stack_limit_);
}

Ref HeapWriter::Add(const ModuleRecord& record) {
  return InternRecord(record, {record.path, record.build_id});
}

Ref HeapWriter::Add(const NativeRecord& record) {
  return InternRecord(record, {record.outer, record.module});
}

Ref HeapWriter::Add(const PythonRecord& record) {
  return InternRecord(record, {record.outer, record.file, record.function});
}

bool HeapWriter::AddNotice(std::string_view text) {
  const std::lock_guard lock(mutex_);
  const NoticeRecord record{header_.newest_notice, InternText(text, section_.capacity)};
  if (!notices_.insert(record.text).second) return false;
  const Ref notice = Intern(Raw(record), section_.capacity);
  if (notice != kDropped) Publish(header_.newest_notice, notice);
  return true;
}

std::string_view HeapWriter::Bytes() const { return {data_, Acquire(section_.used)}; }

}  // namespace gpuguard::log
