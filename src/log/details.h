#pragma once

#include <algorithm>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>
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
  uint16_t is_pointer = 0;  // Only AMD's code objects say so.
};

inline constexpr size_t kMaxParameters = kMaxText / sizeof(Parameter);

struct Arguments {
  Ref layout = kNone;
  std::string bytes;
};

enum NodeFlag : uint16_t {
  kSiteIsInstantiation = 1,  // Where the node was made is not known.
  kCannotBeMarked = 2,       // On every node of such a graph.
  kFromDevice = 4,           // Of another graph, which a kernel of this one may launch.
};

struct NodeRecord {
  uint64_t sequence = 0;  // Of the call that gave it its arguments.
  uint64_t shared_bytes = 0;
  std::array<uint32_t, 3> grid{};
  std::array<uint32_t, 3> block{};
  Site site;
  Ref kernel = kNone;
  int16_t device = -1;
  uint16_t flags = 0;  // EventFlag.
  uint16_t node_flags = 0;
  // kGraphLaunch for work that cannot be looked into; kOther for a node that only gives order.
  Op op = Op::kOther;
  std::array<uint8_t, 5> reserved{};
};

struct Node {
  NodeRecord record;
  std::vector<uint32_t> after;  // Nodes that must have finished first; all lie before this one.
  Arguments arguments;
};

// An executable graph, with its child graphs laid flat.
struct Graph {
  std::vector<Node> nodes;
  uint32_t first_flag = 0;  // Where its nodes' markers begin, or 0; see log/markers.h.
};

// Leaves the arguments out if it would take more than `limit` bytes; empty if it still does.
std::string Encode(const Graph& graph, size_t limit);

// Positions count these from the start of the run, so that 32 bits cover many laps.
inline constexpr uint64_t kDetailsUnit = 8;

// Its bytes follow it.
struct DetailsEntry {
  uint64_t owner;
  Ref layout;
  uint32_t size;
};

// Not thread-safe.
class DetailsWriter {
 public:
  DetailsWriter(std::span<char> ring, Section& section) : ring_(ring), section_(section) {}

  size_t limit() const { return ring_.size() / 2; }
  // Returns the value for Event::details. `owner` is the event's address. What exceeds the limit is
  // left out.
  uint32_t Add(uint64_t owner, Ref layout, std::string_view bytes) {
    bytes = bytes.substr(0, limit());
    const DetailsEntry entry{owner, layout, static_cast<uint32_t>(bytes.size())};
    const uint64_t size = (sizeof entry + bytes.size() + kDetailsUnit - 1) & -kDetailsUnit;
    uint64_t start = used_;
    if (static_cast<uint32_t>(start / kDetailsUnit) == 0) start += kDetailsUnit;
    if (start + size > lap_end_) [[unlikely]] {
      start = std::max(start, lap_end_);
      lap_end_ += ring_.size();
    }
    // First, so that a reader who looks again after copying knows what has been overwritten.
    Publish(section_.used, used_ = start + size);
    Fence();
    char* at = ring_.data() + ring_.size() - (lap_end_ - start);
    std::memcpy(at, &entry, sizeof entry);
    std::memcpy(at + sizeof entry, bytes.data(), bytes.size());
    return static_cast<uint32_t>(start / kDetailsUnit);
  }
  // For what is stored once and used by many events: the position of the next Add, and whether
  // something that was added at `position` will last for a while yet.
  uint64_t position() const { return used_; }
  bool IsFresh(uint64_t position) const { return used_ - position <= limit(); }

 private:
  std::span<char> ring_;
  Section& section_;
  // Not read back from the log, which is all zeros in the child of a signal handler.
  uint64_t used_ = section_.used;
  uint64_t lap_end_ = ring_.size();
};

// Reads in place, and gives nothing for what has been overwritten.
class DetailsView {
 public:
  DetailsView() = default;
  DetailsView(std::span<const char> ring, const uint64_t* written)
      : ring_(ring), written_(written) {}

  std::optional<Arguments> ArgumentsOf(const Event& launch) const;
  std::optional<Graph> GraphOf(const Event& launch) const;

 private:
  std::span<const char> ring_;
  const uint64_t* written_ = nullptr;
};

std::string_view AsText(std::span<const Parameter> layout);
std::vector<Parameter> LayoutFrom(std::string_view text);

}  // namespace gpuguard::log
