#include "log/details.h"

#include <atomic>

namespace gpuguard::log {

// It is published first, so that a reader who looks again after copying knows what is overwritten.
DetailsSpan DetailsWriter::Reserve(uint64_t size) {
  size = std::max<uint64_t>(size, ring_.size() / 1024 & -kDetailsUnit);
  const std::atomic_ref reserved(reserved_);
  for (uint64_t end = reserved;;) {
    uint64_t start = end;
    if (const uint64_t left = ring_.size() - start % ring_.size(); left < size + kDetailsUnit)
      start += left;
    // In an event, 0 means none.
    if (ForEvent(start) == 0) start += kDetailsUnit;
    if (reserved.compare_exchange_weak(end, start + size)) {
      return {start, &ring_[start % ring_.size()], size};
    }
  }
}

std::optional<Arguments> DetailsView::At(uint32_t details, uint64_t owner, DetailsKind kind) const {
  if (details == 0 || ring_.empty()) return std::nullopt;
  const UnorderedAccess access;
  const uint64_t reserved = Acquire(*reserved_);
  const uint64_t start =
      reserved - static_cast<uint32_t>(reserved / kDetailsUnit - details) * kDetailsUnit;
  std::string_view rest(ring_.data(), ring_.size());
  rest.remove_prefix(start % ring_.size());
  DetailsEntry entry{};
  if (rest.copy(reinterpret_cast<char*>(&entry), sizeof entry) != sizeof entry ||
      entry.owner != owner || entry.kind != static_cast<uint32_t>(kind) ||
      entry.size > rest.size() - sizeof entry) {
    return std::nullopt;
  }
  Arguments arguments{entry.layout, std::string(rest.substr(sizeof entry, entry.size))};
  Fence();
  if (Acquire(*reserved_) - start > ring_.size()) return std::nullopt;
  return arguments;
}

std::string_view AsText(std::span<const Parameter> layout) {
  return {reinterpret_cast<const char*>(layout.data()), layout.size_bytes()};
}

std::vector<Parameter> LayoutFrom(std::string_view text) {
  std::vector<Parameter> layout(text.size() / sizeof(Parameter));
  text.copy(reinterpret_cast<char*>(layout.data()), layout.size() * sizeof(Parameter));
  return layout;
}

}  // namespace gpuguard::log
