#include "log/heap.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "log/heap_roots.h"
#include "log/shared_memory.h"

namespace gpuguard::log {
namespace {

constexpr size_t kLargestRecord = (size_t{1} << 28) - 1;

std::vector<Ref> ReferencesOf(RecordKind kind, const char* body) {
  std::vector<Ref> refs(ReferencesIn(kind));
  std::copy_n(body, refs.size() * sizeof(Ref), reinterpret_cast<char*>(refs.data()));
  std::erase_if(refs, [](Ref ref) { return ref == kNone || ref == kTruncated; });
  return refs;
}

size_t HashOf(std::string_view body) { return std::hash<std::string_view>()(body); }

}  // namespace

HeapWriter::HeapWriter(std::span<char> log)
    : log_(log),
      header_(*reinterpret_cast<Header*>(log.data())),
      ring_(Records<char>(log.data(), header_.sections[kHeap])),
      process_room_(Records<char>(log.data(), header_.sections[kProcess])) {}

HeapWriter::Need HeapWriter::Now() {
  return {Acquire(header_.sections[kEvents].used), ++requests_};
}

// Keeps the half of the heap that was needed last. A record is needed whenever one that refers to
// it is, so stacks stay whole.
void HeapWriter::Collect() {
  FindRoots(log_, [this](Ref ref, uint64_t sequence) {
    const auto entry = ref < next_ ? entries_.find(ref) : entries_.end();
    if (entry != entries_.end()) entry->second.need = std::max(entry->second.need, {sequence, 0});
  });
  std::vector<std::pair<Ref, Entry*>> all;
  all.reserve(entries_.size());
  for (auto& [ref, entry] : entries_) all.emplace_back(ref, &entry);
  std::ranges::sort(all);
  for (auto record = all.rbegin(); record != all.rend(); ++record) {
    Entry& entry = *record->second;
    if (entry.pins != 0) entry.need.first = kAlwaysNeeded;
    for (const Ref ref : ReferencesOf(entry.kind, entry.body)) {
      const auto part = entries_.find(ref);
      if (part != entries_.end()) part->second.need = std::max(part->second.need, entry.need);
    }
  }
  std::ranges::stable_sort(all, std::greater{}, [](const auto& one) { return one.second->need; });

  const uint64_t now = Now().first;
  by_hash_.clear();
  live_bytes_ = graph_bytes_ = 0;
  size_t wanted = 0;
  for (const auto& [ref, entry] : all) {
    const bool old_graph = entry->kind == RecordKind::kGraph && entry->pins == 0 &&
                           graph_bytes_ + entry->size > capacity() / 8;
    if (!old_graph) wanted += StoredSize(entry->size);
    if (old_graph || wanted > capacity() / 2) {
      entries_.erase(ref);
      continue;
    }
    live_bytes_ = wanted;
    if (entry->kind == RecordKind::kGraph) graph_bytes_ += entry->size;
    entry->need.first = std::min(entry->need.first, now);
    by_hash_.emplace(HashOf({entry->body, entry->size}), ref);
  }
  ++collections_;
}

// Takes the next bytes of the ring, which never go round its end.
char* HeapWriter::Advance(Ref ref, size_t size) {
  if (const size_t left = capacity() - head_ % capacity(); left < size) {
    if (left >= sizeof(RecordHeader)) {
      char* end = &ring_[head_ % capacity()];
      const RecordHeader padding =
          HeaderFor(kNone, RecordKind::kPadding, {end, left - sizeof padding});
      std::memcpy(end, &padding, sizeof padding);
    }
    head_ += left;
  }
  stored_.emplace_back(ref, head_);
  return &ring_[std::exchange(head_, head_ + size) % capacity()];
}

// Makes room by moving the oldest records that are still live to the front. Some room is kept
// between the two ends, so that a record's old copy is whole until its new one is.
char* HeapWriter::Allocate(size_t size) {
  if (live_bytes_ + 2 * size > capacity() / 4 * 3) Collect();
  Section& section = header_.sections[kHeap];
  for (size_t moves = 2 * stored_.size(); !stored_.empty(); --moves) {
    const size_t left = capacity() - head_ % capacity();
    const size_t needed = size + (left < size ? left : 0) + capacity() / 32;
    if (head_ + needed <= stored_.front().second + capacity()) break;
    if (moves == 0) return nullptr;
    const auto entry = entries_.find(stored_.front().first);
    stored_.pop_front();
    Publish(header_.heap_tail, stored_.empty() ? head_ : stored_.front().second);
    if (entry == entries_.end()) continue;
    auto& [ref, moved] = *entry;
    char* to = Advance(ref, StoredSize(moved.size));
    std::memmove(to, moved.body - sizeof(RecordHeader), StoredSize(moved.size));
    moved.body = to + sizeof(RecordHeader);
    Publish(section.used, head_);
  }
  live_bytes_ += size;
  return Advance(next_, size);
}

Ref HeapWriter::Index(RecordKind kind, std::string_view body, char* record) {
  std::ranges::copy(EncodeRecord(next_, kind, body), record);
  entries_[next_] = {record + sizeof(RecordHeader), static_cast<uint32_t>(body.size()), kind, 0,
                     Now()};
  by_hash_.emplace(HashOf(body), next_);
  return next_++;
}

Ref HeapWriter::Intern(RecordKind kind, std::string_view body) {
  if (body.empty()) return kNone;
  for (auto [known, end] = by_hash_.equal_range(HashOf(body)); known != end; ++known) {
    Entry& entry = entries_.at(known->second);
    if (entry.kind != kind || std::string_view(entry.body, entry.size) != body) continue;
    entry.need = Now();
    return known->second;
  }
  for (const Ref ref : ReferencesOf(kind, body.data())) {
    const auto part = entries_.find(ref);
    if (part == entries_.end()) return kDropped;
    part->second.need = Now();
  }
  const size_t most = std::min(capacity() / 4, kLargestRecord);
  const bool graph = kind == RecordKind::kGraph;
  if (graph && body.size() <= most && graph_bytes_ + body.size() > most) Collect();
  const bool fits = body.size() + (graph ? graph_bytes_ : 0) <= most && next_ != UINT32_MAX;
  char* record = fits ? Allocate(StoredSize(body.size())) : nullptr;
  if (record == nullptr) {
    if (!graph) ++std::atomic_ref(header_.sections[kHeap].dropped);
    return kDropped;
  }
  if (graph) graph_bytes_ += body.size();
  const Ref ref = Index(kind, body, record);
  Publish(header_.sections[kHeap].used, head_);
  return ref;
}

Ref HeapWriter::Add(RecordKind kind, std::string_view body) {
  const std::lock_guard lock(mutex_);
  return Intern(kind, body);
}

Ref HeapWriter::AddText(std::string_view text) {
  return Add(RecordKind::kText, text.substr(0, kMaxText));
}

Ref HeapWriter::AddProcessText(std::string_view text) {
  const std::lock_guard lock(mutex_);
  const size_t size = StoredSize(text.size());
  if (text.empty() || size > process_room_.size()) return Intern(RecordKind::kText, text);
  const Ref ref = Index(RecordKind::kText, text, process_room_.data());
  process_room_ = process_room_.subspan(size);
  Publish(header_.sections[kProcess].used, header_.sections[kProcess].used + size);
  return ref;
}

bool HeapWriter::AddNotice(std::string_view text) {
  const std::lock_guard lock(mutex_);
  const NoticeRecord record{header_.newest_notice, Intern(RecordKind::kText, text)};
  if (!notices_.insert(record.text).second) return false;
  const Ref notice = Intern(NoticeRecord::kKind, BytesIn(record));
  if (notice != kDropped) Publish(header_.newest_notice, notice);
  return true;
}

std::string HeapWriter::Find(Ref ref, RecordKind kind) const {
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find(ref);
  if (entry == entries_.end() || entry->second.kind != kind) return {};
  return {entry->second.body, entry->second.size};
}

void HeapWriter::Pin(std::span<const Ref> refs, int change) {
  const std::lock_guard lock(mutex_);
  for (const Ref ref : refs) {
    if (const auto entry = entries_.find(ref); entry != entries_.end()) {
      entry->second.pins += change;
      entry->second.need = Now();
    }
  }
}

}  // namespace gpuguard::log
