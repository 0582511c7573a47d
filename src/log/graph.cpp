#include "log/graph.h"

#include <cstring>
#include <unordered_map>

#include "log/reader.h"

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

// As LEB128.
void AppendNumber(std::string& out, uint32_t number) {
  for (; number >= 0x80; number >>= 7) out += static_cast<char>(number | 0x80);
  out += static_cast<char>(number);
}

bool TakeNumber(std::string_view& from, uint32_t& number) {
  number = 0;
  uint8_t byte = 0;
  for (int shift = 0; shift < 32 && Take(from, byte); shift += 7) {
    number |= static_cast<uint32_t>(byte & 0x7f) << shift;
    if (byte < 0x80) return true;
  }
  return false;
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

std::optional<Graph> Decode(std::string_view bytes) {
  Graph graph;
  if (!Take(bytes, graph.first_flag)) return std::nullopt;
  while (!bytes.empty()) {
    std::optional<Node> node = TakeNode(bytes, graph.nodes.size());
    if (!node) return std::nullopt;
    graph.nodes.push_back(std::move(*node));
  }
  return graph;
}

// A node is the number of its record, which follows the first time; then how many nodes it comes
// after, and how far back each lies.
std::string EncodeOutline(const Graph& graph) {
  std::string out;
  Append(out, graph.first_flag);
  std::unordered_map<std::string, uint32_t> numbers;
  for (uint32_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    NodeRecord record = node.record;
    record.sequence = 0;
    const auto [known, fresh] = numbers.try_emplace(std::string(BytesIn(record)), numbers.size());
    AppendNumber(out, known->second);
    if (fresh) Append(out, record);
    AppendNumber(out, node.after.size());
    for (const uint32_t before : node.after) AppendNumber(out, index - before);
  }
  return out;
}

std::optional<Graph> DecodeOutline(std::string_view bytes) {
  Graph graph;
  if (!Take(bytes, graph.first_flag)) return std::nullopt;
  for (std::vector<NodeRecord> records; !bytes.empty();) {
    uint32_t number = 0;
    uint32_t count = 0;
    if (!TakeNumber(bytes, number) || number > records.size() ||
        (number == records.size() && !Take(bytes, records.emplace_back())) ||
        !TakeNumber(bytes, count)) {
      return std::nullopt;
    }
    Node node{records[number], {}, {}};
    for (uint32_t back = 0; node.after.size() < count;) {
      if (!TakeNumber(bytes, back) || back == 0 || back > graph.nodes.size()) return std::nullopt;
      node.after.push_back(graph.nodes.size() - back);
    }
    graph.nodes.push_back(std::move(node));
  }
  return graph;
}

Event AsLaunched(const NodeRecord& node, Event launch) {
  launch.op = node.op;
  launch.kernel = node.kernel;
  launch.grid = node.grid;
  launch.block = node.block;
  launch.bytes = node.shared_bytes;
  launch.site = node.site;
  launch.flags = (launch.flags & kReturned) | node.flags;
  launch.details = 0;
  if (node.device >= 0) launch.device = node.device;
  return launch;
}

std::optional<Graph> GraphOf(const Event& launch, const Snapshot& log) {
  GraphLink link{.details = launch.details};
  if (const auto entry = log.details.At(launch.details, launch.address, DetailsKind::kGraphLink)) {
    std::string_view bytes = entry->bytes;
    if (!Take(bytes, link)) return std::nullopt;
  }
  if (log.live_graph) {
    if (std::optional<Graph> graph = log.live_graph(launch)) return graph;
  }
  const auto full = log.details.At(link.details, launch.address, DetailsKind::kBytes);
  return full ? Decode(full->bytes)
              : DecodeOutline(log.heap.Bytes(link.outline, RecordKind::kGraph));
}

}  // namespace gpuguard::log
