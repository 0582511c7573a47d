#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/call.h"

namespace gpuguard {

// One graph as its vendor lists it, without the insides of its child graphs.
struct GraphListing {
  struct Node {
    Address handle = 0;
    Op op = Op::kOther;  // As in log::NodeRecord.
    Address child = 0;
    std::vector<uint32_t> after = {};
  };

  std::vector<Node> nodes;
  bool editable = true;  // Nodes can be put in between, and taken out again.
};

struct KernelNode {
  Address kernel = 0;
  std::string name;  // Empty if the vendor does not say.
  std::array<uint32_t, 3> grid{};
  std::array<uint32_t, 3> block{};
  uint64_t shared_bytes = 0;

  bool operator==(const KernelNode&) const = default;
};

// Pinned memory, as the context that pinned it sees it.
struct PinnedAddress {
  Address address = 0;
  Address context = 0;
};

// A vendor's graphs. Only for a graph that the call in progress was given, since no two threads may
// use one. The program's last error stays as it is.
class GraphApi {
 public:
  struct Captured {
    Address graph;
    Address node;
    bool may_be_work;
  };

  // What the newest work on a capturing stream has become.
  virtual std::optional<Captured> LastCaptured(Address stream) const = 0;
  virtual std::optional<GraphListing> List(Address graph) const = 0;
  virtual KernelNode KernelOf(Address node) const = 0;
  // 0 unless it is a child graph's node.
  virtual Address ChildOf(Address node) const = 0;

  // Says what makes a listing not editable, to follow "since".
  virtual std::string_view Obstacles() const = 0;
  // Whether AddSet takes the host's address of the bytes, and not the GPU's.
  virtual bool SetsFromHost() const = 0;
  // 0 where nodes belong to no context.
  virtual Address CurrentContext() const = 0;
  // Adds a node that sets some bytes, behind `after` (or 0) and ahead of `before`; 0 if it cannot.
  virtual Address AddSet(Address graph, PinnedAddress to, uint8_t value, size_t bytes,
                         Address after, std::span<const Address> before) const = 0;
  virtual void Remove(Address graph, Address node) const = 0;

 protected:
  ~GraphApi() = default;
};

}  // namespace gpuguard
