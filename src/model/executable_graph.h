#pragma once

#include <optional>
#include <span>
#include <unordered_map>

#include "model/flat_graph.h"
#include "model/freed_blocks.h"
#include "model/stream_order.h"

namespace gpuguard {

// What a launch of one executable graph will run. It has the history keep the freed blocks that its
// arguments point into. Not thread-safe.
class ExecutableGraph {
 public:
  // `first_flag` is 0 unless its nodes are marked.
  ExecutableGraph(FlatGraph flat, uint32_t first_flag, PinnedAddress markers, bool can_be_marked,
                  FreedBlocks& history);
  ExecutableGraph(const ExecutableGraph&) = delete;
  ExecutableGraph& operator=(const ExecutableGraph&) = delete;
  ~ExecutableGraph();

  std::span<const log::Node> nodes() const { return graph_.nodes; }
  uint32_t first_flag() const { return graph_.first_flag; }
  // An update cannot move a set to another context's memory.
  PinnedAddress markers() const { return markers_; }
  // The newest launch on each stream.
  const VectorClock& launches() const { return launches_; }
  void NoteLaunch(const log::Event& launch);

  // Where the nodes lie that a call replaces, and how many they are: all of them for the handle 0,
  // or else those of that node's child graph.
  std::optional<std::pair<uint32_t, uint32_t>> RangeOf(Address node) const;
  // With nodes that are not known, it is from then on a suspect as a whole.
  void Replace(Address node, std::optional<FlatGraph> flat);
  void SetKernel(Address node, log::Node kernel);

  // Nothing if its nodes are not known. Its kernels may launch the graphs `on_device`, so their
  // nodes come behind its own.
  std::optional<log::Graph> With(std::span<const ExecutableGraph* const> on_device) const;

 private:
  void Put(uint32_t index, log::Node node);

  FreedBlocks& history_;
  log::Graph graph_;
  // By the handles of the graph that it was made from, which an update does not change.
  std::unordered_map<Address, std::pair<uint32_t, uint32_t>> places_;
  PinnedAddress markers_;
  bool can_be_marked_;
  bool known_ = true;
  VectorClock launches_;
};

}  // namespace gpuguard
