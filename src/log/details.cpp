#include "log/details.h"

#include <algorithm>
#include <cstring>

#include "log/shared_memory.h"

namespace gpuguard::log {
namespace {

struct NodeSizes {
  uint32_t after;
  Ref layout;
  uint32_t arguments;
};

static_assert(sizeof(NodeRecord) == 64);

template <class T>
void Append(std::string& out, const T& value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

template <class T>
bool Take(std::string_view& from, T& value) {
  if (from.size() < sizeof value) return false;
  std::memcpy(&value, from.data(), sizeof value);
  from.remove_prefix(sizeof value);
  return true;
}

std::optional<Node> TakeNode(std::string_view& from, size_t index) {
  Node node;
  NodeSizes sizes{};
  if (!Take(from, node.record) || !Take(from, sizes)) return std::nullopt;
  for (uint32_t before = 0; node.after.size() < sizes.after; node.after.push_back(before)) {
    if (!Take(from, before) || before >= index) return std::nullopt;
  }
  if (from.size() < sizes.arguments) return std::nullopt;
  node.arguments = {sizes.layout, std::string(from.substr(0, sizes.arguments))};
  from.remove_prefix(sizes.arguments);
  return node;
}

}  // namespace

std::string Encode(const Graph& graph, size_t limit) {
  for (const bool with_arguments : {true, false}) {
    std::string out;
    Append(out, graph.first_flag);
    for (const auto& [record, after, arguments] : graph.nodes) {
      const std::string_view bytes = with_arguments ? arguments.bytes : std::string_view();
      Append(out, record);
      Append(out, NodeSizes{static_cast<uint32_t>(after.size()), arguments.layout,
                            static_cast<uint32_t>(bytes.size())});
      for (const uint32_t before : after) Append(out, before);
      out += bytes;
    }
    if (out.size() <= limit) return out;
  }
  return {};
}

std::optional<Arguments> DetailsView::ArgumentsOf(const Event& launch) const {
  if (launch.details == 0 || ring_.empty()) return std::nullopt;
  const uint64_t written = Acquire(*written_);
  const uint64_t start =
      written - static_cast<uint32_t>(written / kDetailsUnit - launch.details) * kDetailsUnit;
  std::string_view rest(ring_.data(), ring_.size());
  rest.remove_prefix(start % ring_.size());
  DetailsEntry entry{};
  if (!Take(rest, entry) || entry.owner != launch.address || entry.size > rest.size()) {
    return std::nullopt;
  }
  Arguments arguments{entry.layout, std::string(rest.substr(0, entry.size))};
  Fence();
  if (Acquire(*written_) - start > ring_.size()) return std::nullopt;
  return arguments;
}

std::optional<Graph> DetailsView::GraphOf(const Event& launch) const {
  const std::optional<Arguments> stored = ArgumentsOf(launch);
  if (!stored) return std::nullopt;
  std::string_view rest = stored->bytes;
  Graph graph;
  if (!Take(rest, graph.first_flag)) return std::nullopt;
  while (!rest.empty()) {
    std::optional<Node> node = TakeNode(rest, graph.nodes.size());
    if (!node) return std::nullopt;
    graph.nodes.push_back(std::move(*node));
  }
  return graph;
}

std::string_view AsText(std::span<const Parameter> layout) {
  return {reinterpret_cast<const char*>(layout.data()), layout.size_bytes()};
}

std::vector<Parameter> LayoutFrom(std::string_view text) {
  std::vector<Parameter> layout;
  for (Parameter parameter; Take(text, parameter);) layout.push_back(parameter);
  return layout;
}

}  // namespace gpuguard::log
