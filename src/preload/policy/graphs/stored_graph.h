#pragma once

#include <atomic>
#include <optional>

#include "log/graph.h"
#include "log/writer.h"

namespace gpuguard::preload {

// One version of an executable graph, as the log has it. Its launches only refer to that, so their
// cost does not depend on its size.
struct StoredGraph {
  // The names and sites of its nodes stay in the heap for as long as this lives.
  StoredGraph(const log::Graph& graph, uint64_t handle, log::Writer& writer,
              log::ThreadBuffer& buffer);

  // The value for Event::details.
  uint32_t Link(uint64_t handle, log::Writer& writer, log::ThreadBuffer& buffer);

  const uint64_t after;  // Its launches have higher sequence numbers.
  log::GraphLink link;
  std::optional<log::HeapPin> pin;
  std::atomic<uint64_t> linked_at = 0;
  std::atomic<bool> current = true;  // Until the graph is changed or destroyed.
};

// What the nodes refer to in the heap.
std::vector<log::Ref> ReferencesOf(std::span<const log::Node> nodes);

}  // namespace gpuguard::preload
