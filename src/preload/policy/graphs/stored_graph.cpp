#include "preload/policy/graphs/stored_graph.h"

#include <algorithm>
#include <mutex>

namespace gpuguard::preload {

using log::DetailsWriter;

std::vector<log::Ref> ReferencesOf(std::span<const log::Node> nodes) {
  std::vector<log::Ref> refs;
  for (const log::Node& node : nodes) {
    refs.insert(refs.end(), {node.record.site.native, node.record.site.python, node.record.kernel});
  }
  std::ranges::sort(refs);
  return {refs.begin(), std::unique(refs.begin(), refs.end())};
}

StoredGraph::StoredGraph(const log::Graph& graph, uint64_t handle, log::Writer& writer,
                         log::ThreadBuffer& buffer)
    : after(writer.newest_call()),
      link{writer.heap().Add(log::RecordKind::kGraph, log::EncodeOutline(graph))} {
  std::vector<log::Ref> refs = ReferencesOf(graph.nodes);
  refs.push_back(link.outline);
  pin.emplace(writer.heap(), std::move(refs));
  const std::string full = log::Encode(graph, writer.details().limit());
  if (full.empty()) return;
  const std::lock_guard lock(buffer.lock);
  link.details =
      DetailsWriter::ForEvent(writer.details().Add(buffer.details, handle, log::kNone, full));
}

uint32_t StoredGraph::Link(uint64_t handle, log::Writer& writer, log::ThreadBuffer& buffer) {
  uint64_t position = linked_at;
  if (position == 0 || !writer.details().IsFresh(position)) {
    const std::lock_guard lock(buffer.lock);
    linked_at = position = writer.details().Add(buffer.details, handle, log::kNone,
                                                log::BytesIn(link), log::DetailsKind::kGraphLink);
  }
  return DetailsWriter::ForEvent(position);
}

}  // namespace gpuguard::preload
