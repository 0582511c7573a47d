#include "preload/policy/graphs/node_origins.h"

#include <utility>

#include "preload/policy/graphs/stored_graph.h"

namespace gpuguard::preload {
namespace {

using enum Op;

// A handle can come back for another node after calls that are not hooked.
bool Agrees(const log::NodeRecord& record, const log::HeapView& heap, const KernelNode& actual) {
  if (actual.kernel == 0) return true;
  return record.grid == actual.grid && record.block == actual.block &&
         (actual.name.empty() || heap.Bytes(record.kernel) == actual.name);
}

}  // namespace

log::Node NodeFrom(const ThreadState& thread) {
  const log::Event& event = thread.event;
  const bool captured = IsWork(event.op);
  const Op op = captured ? event.op : kLaunch;
  return {{.sequence = event.sequence,
           .shared_bytes = event.bytes,
           .grid = event.grid,
           .block = event.block,
           .site = event.site,
           .kernel = event.kernel,
           .device = captured ? event.device : int16_t{-1},
           .flags = static_cast<uint16_t>(event.flags & log::kPythonInferred),
           .op = op},
          {},
          op == kLaunch ? thread.arguments : log::Arguments()};
}

std::optional<NodeOrigins::Origin> NodeOrigins::Find(Address node) {
  const std::lock_guard lock(mutex_);
  const auto known = origins_.find(node);
  return known != origins_.end() ? std::optional(known->second) : std::nullopt;
}

bool NodeOrigins::Store(Address node, Origin origin) {
  const std::lock_guard lock(mutex_);
  Origin& slot = origins_[node];
  // Work that made no node, such as a copy of no bytes, leaves the node before it the newest.
  if (origin.capture != 0 && slot.capture == origin.capture) return false;
  if (origin.capture != 0) captured_graphs_[origin.capture] = origin.owner;
  if (origin.owner == 0) origin.owner = slot.owner;
  if (origin.owner != slot.owner) members_[origin.owner].push_back(node);
  slot = std::move(origin);
  return true;
}

bool NodeOrigins::Set(Address graph, Address node, const ThreadState& thread) {
  log::Node made = NodeFrom(thread);
  auto pin = std::make_shared<log::HeapPin>(heap_, ReferencesOf({&made, 1}));
  return Store(node, {std::move(made), std::move(pin), graph, thread.capture});
}

void NodeOrigins::Copy(const GraphApi& api, Address original, Address copy, Address owner) {
  const auto from = Flatten(api, original);
  const auto to = Flatten(api, copy);
  if (!from || !to || !HaveOneShape(from->nodes, to->nodes)) return;
  for (size_t i = 0; i < from->places.size(); ++i) {
    if (auto origin = Find(from->places[i].handle)) {
      Store(to->places[i].handle, {std::move(origin->node), origin->pin, owner});
    }
  }
}

void NodeOrigins::Forget(Address graph) {
  const std::lock_guard lock(mutex_);
  const auto members = members_.extract(graph);
  if (members.empty()) return;
  for (const Address node : members.mapped()) {
    const auto known = origins_.find(node);
    if (known != origins_.end() && known->second.owner == graph) origins_.erase(known);
  }
}

void NodeOrigins::EndCapture(uint64_t capture, bool succeeded) {
  std::unique_lock lock(mutex_);
  const auto graph = captured_graphs_.extract(capture);
  lock.unlock();
  if (!graph.empty() && !succeeded) Forget(graph.mapped());
}

void NodeOrigins::Fill(const GraphApi& api, FlatGraph& flat, const log::Event& call) {
  for (size_t i = 0; i < flat.nodes.size(); ++i) {
    log::Node& node = flat.nodes[i];
    log::NodeRecord& record = node.record;
    if (!IsWork(record.op)) continue;
    const Address handle = flat.places[i].handle;
    const KernelNode actual = record.op == kLaunch ? api.KernelOf(handle) : KernelNode();
    if (auto origin = Find(handle); origin && origin->node.record.op == record.op &&
                                    Agrees(origin->node.record, heap_.view(), actual)) {
      record = origin->node.record;
      node.arguments = std::move(origin->node.arguments);
      continue;
    }
    const KernelHandle kernel = !actual.name.empty() ? kernels_.Add(actual.kernel, actual.name)
                                : actual.kernel != 0 ? kernels_.Find(actual.kernel)
                                                     : KernelHandle();
    record = {.sequence = call.sequence,
              .shared_bytes = actual.shared_bytes,
              .grid = actual.grid,
              .block = actual.block,
              .site = call.site,
              .kernel = kernel.name,
              .flags = static_cast<uint16_t>(call.flags & log::kPythonInferred),
              .node_flags = log::kSiteIsInstantiation,
              .op = record.op};
  }
}

}  // namespace gpuguard::preload
