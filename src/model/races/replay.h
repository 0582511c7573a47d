#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "log/graph.h"
#include "model/races/signature.h"

namespace gpuguard::races {

// The bytes that a copy or a set names. A side that is not known is 0.
struct Transfer {
  Address to = 0;
  Address from = 0;
  uint64_t bytes = 0;  // From each side's start, with no gap.
  uint64_t span = 0;   // 0 where it has rows, whose distance is not known.
};

// Adds a touch for each side that lies in a block.
void ReadTransfer(const Transfer& transfer, Memory& memory, Effects& effects);

// What a launch of an executable graph runs.
struct Replay {
  struct Node {
    log::Node node;
    std::shared_ptr<Signature> signature = {};  // Of a kernel, if its arguments are known.
    std::optional<Transfer> transfer = {};      // Of a copy or a set that was captured.
  };
  // A touch, and the index of its node.
  using NodeTouch = std::pair<Touch, uint32_t>;

  // False if a node may wait for something outside the graph, or signal it.
  bool IsSelfContained() const;
  // One node's part in `launch`.
  Work WorkOf(uint32_t index, const Work& launch) const;
  // Finds the races between branches. `touches` are those of all nodes.
  void CheckBranches(std::vector<NodeTouch> touches, const Work& launch,
                     std::vector<Race>& races) const;

  std::vector<Node> nodes;
  bool checked = false;
};

}  // namespace gpuguard::races
