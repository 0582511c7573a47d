#pragma once

#include <map>
#include <vector>

#include "model/flat_graph.h"
#include "model/stream_order.h"

// GPUGUARD_GRAPH_MARKERS: behind each node that does work goes one that sets a byte in host memory.
namespace gpuguard::preload {

// Nodes of ours, which are in the program's graph only while the vendor reads it. So the program
// never sees them, and its handles stay those of the graph that was instantiated.
class GraphMarks {
 public:
  // `flags` is the address of the byte of node 0. All or nothing. A whole graph also gets a
  // first node that clears them.
  bool Insert(const GraphApi& api, const FlatGraph& flat, PinnedAddress flags, bool whole);
  // Our nodes among those that `call` blames are replaced by the ones that they follow.
  void Remove(const GraphApi& api, const Call& call);

 private:
  struct Added {
    Address graph;
    Address ours;
    Address follows;
  };

  std::vector<Added> added_;
};

// Shares out the bytes. Not thread-safe.
class FlagSpace {
 public:
  FlagSpace(size_t begin, size_t end) : begin_(begin), end_(end) {}

  // 0 if there is no room.
  uint32_t Take(size_t count, StreamOrder& order);
  // They are free once that work has finished.
  void Release(uint32_t first, VectorClock launches);

 private:
  size_t begin_;
  size_t end_;
  std::map<uint32_t, size_t> taken_;
  std::map<uint32_t, VectorClock> released_;
};

}  // namespace gpuguard::preload
