#include "hooks/graph_calls.h"

#include <unordered_map>

#include "log/shared_memory.h"

namespace gpuguard::hooks {
namespace {

Op OpOf(int type, bool hip) {
  // HIP's copies from and to a symbol.
  if (hip && type > kFreeNode) return Op::kCopy;
  if (type == kKernelNode) return Op::kLaunch;
  if (type == kCopyNode) return Op::kCopy;
  if (type == kMemsetNode || type == kBatchNode) return Op::kSet;
  // A conditional node's body cannot be listed, and nor can what is newer than this code.
  return type < 0 || type > kBatchNode ? Op::kGraphLaunch : Op::kOther;
}

template <class Parameters>
KernelNode ShapeOf(const Parameters& node, Address kernel) {
  return {kernel,
          {},
          {node.grid.x, node.grid.y, node.grid.z},
          {node.block.x, node.block.y, node.block.z},
          node.shared};
}

// A host node has one word of data, which holds the address and above it the number of bytes.
constexpr int kAddressBits = 48;

template <uint8_t Value>
void SetBytes(Address packed) {
  auto* bytes = reinterpret_cast<uint8_t*>(packed & ((Address{1} << kAddressBits) - 1));
  for (size_t i = 0; i < packed >> kAddressBits; ++i) log::Publish(bytes[i], Value);
}

}  // namespace

GraphCalls::GraphCalls(OwnCalls call) : call_(call) {
  call.Bind("StreamGetCaptureInfo_v2", capture_info_);
  call.Bind("GraphGetNodes", nodes_);
  call.Bind("GraphGetEdges", edges_);
  call.Bind("GraphNodeGetType", type_);
  call.Bind("GraphChildGraphNodeGetGraph", child_);
  call.Bind("GraphAddDependencies", add_edges_);
  call.Bind("GraphDestroyNode", destroy_node_);
  if (call.hip()) {
    call.Bind("GraphKernelNodeGetParams", kernel_parameters_);
    call.Bind("GraphAddHostNode", add_host_);
    call.Bind("GraphRemoveDependencies", remove_edges_);
    call.Bind("GraphNodeGetDependencies", predecessors_);
    call.Bind("GraphNodeGetDependentNodes", successors_);
    call.Bind("RuntimeGetVersion", version_);
    call.Bind("GraphCreate", create_);
    call.Bind("GraphAddEmptyNode", add_empty_);
    call.Bind("GraphDestroy", destroy_);
    return;
  }
  first_type_ = kKernelNode;
  call.Bind("GraphAddMemsetNode", add_set_);
  call.Bind("StreamGetCaptureInfo_v3", capture_info_with_data_);
  call.Bind("GraphGetEdges_v2", edges_with_data_);
  call.Bind("GraphKernelNodeGetParams_v2", kernel_parameters_);
  if (kernel_parameters_ == nullptr) call.Bind("GraphKernelNodeGetParams", kernel_parameters_);
  call.Bind("FuncGetName", function_name_);
  call.Bind("KernelGetName", kernel_name_);
  call.Bind("CtxGetCurrent", current_context_);
}

std::optional<GraphCalls::Captured> GraphCalls::LastCaptured(Address stream) const {
  stream = call_.Spelled(stream);
  int capture = kCaptureStatusNone;
  uint64_t id = 0;
  Address graph = 0;
  const Address* nodes = nullptr;
  const EdgeData* data = nullptr;
  size_t count = 0;
  const int status =
      capture_info_with_data_ != nullptr
          ? call_(capture_info_with_data_, stream, &capture, &id, &graph, &nodes, &data, &count)
          : call_(capture_info_, stream, &capture, &id, &graph, &nodes, &count);
  if (status != kSuccess || count != 1 || nodes == nullptr) return std::nullopt;
  return Captured{graph, nodes[0], !call_.hip() || IsWork(OpOf(TypeOf(nodes[0]), true))};
}

// HIP renumbered its types without a new symbol version, so a node of a known type has to tell.
int GraphCalls::ProbeFirstType() const {
  Address graph = 0;
  Address node = 0;
  int type = -1;
  if (call_(create_, &graph, 0U) != kSuccess) return -1;
  if (call_(add_empty_, &node, graph, nullptr, size_t{0}) == kSuccess) call_(type_, node, &type);
  call_(destroy_, graph);
  return type - kEmptyNode;
}

int GraphCalls::TypeOf(Address node) const {
  if (first_type_ < 0) first_type_ = ProbeFirstType();
  int type = 0;
  return first_type_ >= 0 && call_(type_, node, &type) == kSuccess ? type - first_type_ : -1;
}

Address GraphCalls::ChildOf(Address node) const {
  Address child = 0;
  return TypeOf(node) == kChildNode && call_(child_, node, &child) == kSuccess ? child : 0;
}

bool GraphCalls::AddEdges(Address graph, GraphListing& listing) const {
  const auto ask = [&](Address* from, Address* to, EdgeData* data, size_t* count) {
    return (edges_with_data_ != nullptr ? call_(edges_with_data_, graph, from, to, data, count)
                                        : call_(edges_, graph, from, to, count)) == kSuccess;
  };
  size_t count = 0;
  if (!ask(nullptr, nullptr, nullptr, &count)) return false;
  std::vector<Address> from(count);
  std::vector<Address> to(count);
  std::vector<EdgeData> data(count);
  if (count != 0 && !ask(from.data(), to.data(), data.data(), &count)) return false;

  std::unordered_map<Address, uint32_t> index;
  for (const auto& node : listing.nodes) index.emplace(node.handle, index.size());
  for (size_t i = 0; i < from.size(); ++i) {
    if (data[i] != 0 || !index.contains(from[i]) || !index.contains(to[i])) {
      listing.editable = false;
    } else {
      listing.nodes[index[to[i]]].after.push_back(index[from[i]]);
    }
  }
  return true;
}

std::optional<GraphListing> GraphCalls::List(Address graph) const {
  size_t count = 0;
  if (graph == 0 || call_(nodes_, graph, nullptr, &count) != kSuccess) return std::nullopt;
  std::vector<Address> handles(count);
  if (count != 0 && call_(nodes_, graph, handles.data(), &count) != kSuccess) return std::nullopt;

  GraphListing listing;
  listing.editable = HasEditableGraphs();
  for (const Address handle : handles) {
    const int type = TypeOf(handle);
    auto& node = listing.nodes.emplace_back(GraphListing::Node{handle, OpOf(type, call_.hip())});
    if (type == kChildNode && (node.child = ChildOf(handle)) == 0) node.op = Op::kGraphLaunch;
    // HIP compares a new child graph with the program's, from which our markers are gone.
    if (type == kChildNode && call_.hip()) listing.editable = false;
    if (type == kAllocNode || type == kFreeNode || node.op == Op::kGraphLaunch) {
      listing.editable = false;
    }
  }
  if (!AddEdges(graph, listing)) listing.editable = false;
  return listing;
}

KernelNode GraphCalls::KernelOf(Address node) const {
  if (call_.hip()) {
    HipKernelNode parameters{};
    call_(kernel_parameters_, node, &parameters);
    return ShapeOf(parameters, parameters.kernel);
  }
  DriverKernelNode2 parameters{};
  call_(kernel_parameters_, node, &parameters);
  const bool function = parameters.function != 0;
  KernelNode kernel = ShapeOf(parameters, function ? parameters.function : parameters.kernel);
  const char* name = nullptr;
  if (kernel.kernel != 0 &&
      call_(function ? function_name_ : kernel_name_, &name, kernel.kernel) == kSuccess &&
      name != nullptr) {
    kernel.name = name;
  }
  return kernel;
}

Address GraphCalls::CurrentContext() const {
  Address context = 0;
  call_(current_context_, &context);
  return context;
}

// HIP 5.2 can take exponential time over the added edges, and loses nodes when ours are removed. Up
// to 6.2, a host node reads freed memory if its graph is destroyed while it runs.
bool GraphCalls::HasEditableGraphs() const {
  constexpr int kHip63 = 60'300'000;
  int version = 0;
  return !call_.hip() || (call_(version_, &version) == kSuccess && version >= kHip63);
}

std::string_view GraphCalls::Obstacles() const {
  if (!HasEditableGraphs()) return "that needs HIP 6.3 or later";
  return call_.hip() ? "it has allocation nodes or child graphs"
                     : "it has allocation or conditional nodes, or programmatic edges";
}

Address GraphCalls::AddLoneSet(Address graph, PinnedAddress to, uint8_t value, size_t bytes,
                               Address after) const {
  const Address* first = after != 0 ? &after : nullptr;
  const size_t count = after != 0 ? 1 : 0;
  Address node = 0;
  if (call_.hip()) {
    // HIP would run a memset node for host memory inside the launch, and wait there for the GPU.
    if (to.address >> kAddressBits != 0 || bytes >> (64 - kAddressBits) != 0 || value > 1) return 0;
    const HipHostNode host{reinterpret_cast<Address>(value != 0 ? SetBytes<1> : SetBytes<0>),
                           to.address | bytes << kAddressBits};
    return call_(add_host_, &node, graph, first, count, &host) == kSuccess ? node : 0;
  }
  const DriverSetNode set{to.address, bytes, value, 1, bytes, 1};
  return call_(add_set_, &node, graph, first, count, &set, to.context) == kSuccess ? node : 0;
}

Address GraphCalls::AddSet(Address graph, PinnedAddress to, uint8_t value, size_t bytes,
                           Address after, std::span<const Address> before) const {
  const Address node = AddLoneSet(graph, to, value, bytes, after);
  if (node == 0) return 0;
  const std::vector<Address> from(before.size(), node);
  if (before.empty() ||
      call_(add_edges_, graph, from.data(), before.data(), before.size()) == kSuccess) {
    return node;
  }
  Remove(graph, node);
  return 0;
}

// HIP would otherwise go on counting them, and leave nodes out of the graph's next instance.
void GraphCalls::RemoveEdges(Address graph, Address node) const {
  for (const auto neighbours : {predecessors_, successors_}) {
    for (;;) {
      Address other = 0;
      size_t count = 1;
      if (call_(neighbours, node, &other, &count) != kSuccess || other == 0) break;
      const bool in = neighbours == predecessors_;
      if (call_(remove_edges_, graph, in ? &other : &node, in ? &node : &other, size_t{1}) !=
          kSuccess) {
        break;
      }
    }
  }
}

void GraphCalls::Remove(Address graph, Address node) const {
  call_.KeepingLastError([&] {
    if (call_.hip()) RemoveEdges(graph, node);
    call_(destroy_node_, node);
  });
}

}  // namespace gpuguard::hooks
