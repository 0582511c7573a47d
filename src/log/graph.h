#pragma once

#include <optional>
#include <string>
#include <vector>

#include "log/details.h"

// The nodes of an executable graph. They are stored once, however often it is launched: in full
// among the details, which the ring overwrites in time, and as an outline in the heap, which stays.
namespace gpuguard::log {

struct Snapshot;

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

// Without arguments, in about 3 bytes for each node that is like an earlier one.
std::string EncodeOutline(const Graph& graph);
// Both give nothing for bytes that no writer leaves.
std::optional<Graph> Decode(std::string_view bytes);
std::optional<Graph> DecodeOutline(std::string_view bytes);

// What the launch of a graph has for its details.
struct GraphLink {
  Ref outline = kNone;
  uint32_t details = 0;  // Of its nodes in full, or 0.
};

// The launch of a graph, with what one of its nodes runs.
Event AsLaunched(const NodeRecord& node, Event launch);

// The fullest account that is left of what `launch` ran.
std::optional<Graph> GraphOf(const Event& launch, const Snapshot& log);

}  // namespace gpuguard::log
