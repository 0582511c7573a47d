#include "log/heap_index.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "log/shared_memory.h"

namespace gpuguard::log {

bool HeapIndex::Scan(std::string_view bytes, bool until_blank) const {
  constexpr size_t kLongestBlank = 4096;
  // Garbage can look like the start of a large record at every step.
  uint64_t budget = 8 * bytes.size();
  bool clean = true;
  for (size_t blank = 0; bytes.size() >= sizeof(RecordHeader);) {
    RecordHeader header{};
    std::memcpy(&header, bytes.data(), sizeof header);
    const auto kind = static_cast<RecordKind>(header.kind);
    const std::string_view body = bytes.substr(sizeof header, header.size);
    if (header.checksum % 2 == 1 && StoredSize(header.size) <= bytes.size() &&
        body.size() <= budget) {
      if (HeaderFor(header.number, kind, body).checksum == header.checksum) {
        records_.try_emplace(header.number, kind, body);
        bytes.remove_prefix(StoredSize(header.size));
        continue;
      }
      budget -= body.size();
    }
    clean = false;
    blank = header.number == 0 ? blank + sizeof(Ref) : 0;
    if (until_blank && blank > kLongestBlank) break;
    bytes.remove_prefix(sizeof(Ref));
  }
  return clean;
}

void HeapIndex::Add(std::string_view bytes, uint64_t tail, uint64_t head) {
  if (bytes.empty()) return;
  const size_t from = tail % bytes.size() / sizeof(Ref) * sizeof(Ref);
  const size_t size = std::min<uint64_t>(head - tail, bytes.size());
  const std::string_view first = bytes.substr(from, size);
  const size_t wrapped = size - first.size();
  const bool first_clean = Scan(first, false);
  if (!Scan(bytes.substr(0, wrapped), false) || !first_clean || head - tail > bytes.size()) {
    damaged_ = true;
  }
  // A kill may have caught a record as it moved, and a copy of a live log is newer than its header.
  Scan(bytes.substr(from + first.size()), true);
  Scan(bytes.substr(0, from).substr(std::min(wrapped, from)), true);
}

void HeapIndex::AddCopy(std::string bytes) { Scan(copies_.emplace_back(std::move(bytes)), false); }

void HeapIndex::Follow(std::string_view ring, const uint64_t& head) {
  if (ring.empty()) return;
  followed_.push_back({ring, &head});
  CatchUp();
}

void HeapIndex::CatchUp() const {
  for (auto& [ring, head, copied] : followed_) {
    const uint64_t now = Acquire(*head);
    const size_t from = copied % ring.size();
    const size_t size = std::min<uint64_t>(now - std::exchange(copied, now), ring.size());
    // No record goes round the end.
    const std::string_view first = size < ring.size() ? ring.substr(from, size) : ring;
    for (const std::string_view part : {first, ring.substr(0, size - first.size())}) {
      if (!part.empty()) Scan(copies_.emplace_back(part), false);
    }
  }
}

std::string HeapIndex::Find(Ref ref, RecordKind kind) const {
  const std::lock_guard lock(mutex_);
  if (!records_.contains(ref)) CatchUp();
  const auto found = records_.find(ref);
  return std::string(found != records_.end() && found->second.first == kind ? found->second.second
                                                                            : "");
}

}  // namespace gpuguard::log
