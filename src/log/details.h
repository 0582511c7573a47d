#pragma once

#include <algorithm>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "log/format.h"
#include "log/shared_memory.h"

// What a launch was given: a kernel's arguments, or a graph's nodes. They go round a ring of bytes.
namespace gpuguard::log {

// Of one launch; the rest is not recorded. CUDA allows a kernel 32,764.
inline constexpr size_t kMaxArgumentBytes = size_t{64} << 10;

// Where one of a kernel's arguments lies in the buffer that holds them all. A layout is an array of
// these, which the heap stores as text.
struct Parameter {
  uint32_t offset = 0;
  uint16_t size = 0;
  uint16_t is_pointer = 0;  // Only AMD's code objects say so, and may add one of the bits below.
};
inline constexpr uint16_t kReadOnlyPointer = 2;
inline constexpr uint16_t kWriteOnlyPointer = 4;

inline constexpr size_t kMaxParameters = kMaxText / sizeof(Parameter);

struct Arguments {
  Ref layout = kNone;
  std::string bytes;
};

// Positions count these from the start of the run, so that 32 bits cover many laps.
inline constexpr uint64_t kDetailsUnit = 8;

// A reader skips the kinds that it does not know.
enum class DetailsKind : uint8_t {
  kBytes,      // A kernel's arguments, or a graph's nodes.
  kGraphLink,  // See log/graph.h.
};

// Its bytes follow it.
struct DetailsEntry {
  uint64_t owner;  // The event's address.
  Ref layout;
  uint32_t size : 28;
  uint32_t kind : 4;
};

// What one thread has reserved of the ring.
struct DetailsSpan {
  uint64_t position = 0;
  char* next = nullptr;
  size_t left = 0;
};

// Thread-safe, and no thread waits for another.
class DetailsWriter {
 public:
  DetailsWriter(std::span<char> ring, Section& section) : ring_(ring), reserved_(section.used) {}

  size_t limit() const { return std::min<size_t>(ring_.size() / 2, (1 << 28) - 1); }
  // Whether what was added at `position` will last for a while yet.
  bool IsFresh(uint64_t position) const { return Acquire(reserved_) - position <= limit(); }
  static uint32_t ForEvent(uint64_t position) { return position / kDetailsUnit; }

  // Returns its position. What exceeds the limit is left out.
  uint64_t Add(DetailsSpan& span, uint64_t owner, Ref layout, std::string_view bytes,
               DetailsKind kind = DetailsKind::kBytes) {
    bytes = bytes.substr(0, limit());
    const DetailsEntry entry{owner, layout, static_cast<uint32_t>(bytes.size()),
                             static_cast<uint32_t>(kind)};
    const uint64_t size = (sizeof entry + bytes.size() + kDetailsUnit - 1) & -kDetailsUnit;
    if (size > span.left || !IsFresh(span.position)) [[unlikely]] {
      span = Reserve(size);
    }
    {
      // The lap before may have been another thread's.
      const UnorderedAccess access;
      std::memcpy(span.next, &entry, sizeof entry);
      std::memcpy(span.next + sizeof entry, bytes.data(), bytes.size());
    }
    // A thread that was held up for a whole lap has written over newer entries, so all are void.
    if (Acquire(reserved_) - span.position > ring_.size()) [[unlikely]] {
      std::atomic_ref(reserved_) += ring_.size();
    }
    span.next += size;
    span.left -= size;
    ExpectWrite(span.next, kUsualEntry);
    return std::exchange(span.position, span.position + size);
  }

 private:
  static constexpr size_t kUsualEntry = 256;

  DetailsSpan Reserve(uint64_t size);

  const std::span<char> ring_;
  uint64_t& reserved_;
};

// Reads in place, and gives nothing for what has been overwritten.
class DetailsView {
 public:
  DetailsView() = default;
  DetailsView(std::span<const char> ring, const uint64_t* reserved)
      : ring_(ring), reserved_(reserved) {}

  // `details` is as in an event.
  std::optional<Arguments> At(uint32_t details, uint64_t owner, DetailsKind kind) const;
  std::optional<Arguments> ArgumentsOf(const Event& launch) const {
    return At(launch.details, launch.address, DetailsKind::kBytes);
  }

 private:
  std::span<const char> ring_;
  const uint64_t* reserved_ = nullptr;
};

std::string_view AsText(std::span<const Parameter> layout);
std::vector<Parameter> LayoutFrom(std::string_view text);

}  // namespace gpuguard::log
