#pragma once

#include <atomic>

#include "hooks/own_calls.h"
#include "model/graph_api.h"

namespace gpuguard::hooks {

class GraphCalls final : public GraphApi {
 public:
  explicit GraphCalls(OwnCalls call);

  std::optional<Captured> LastCaptured(Address stream) const override;
  std::optional<GraphListing> List(Address graph) const override;
  KernelNode KernelOf(Address node) const override;
  Address ChildOf(Address node) const override;
  std::string_view Obstacles() const override;
  bool SetsFromHost() const override { return call_.hip(); }
  Address CurrentContext() const override;
  Address AddSet(Address graph, PinnedAddress to, uint8_t value, size_t bytes, Address after,
                 std::span<const Address> before) const override;
  void Remove(Address graph, Address node) const override;

 private:
  // An edge's data is all zeros unless it lets a kernel start before the other has ended.
  using EdgeData = uint64_t;

  // By CUDA's numbers; negative if unknown.
  int TypeOf(Address node) const;
  int ProbeFirstType() const;
  bool AddEdges(Address graph, GraphListing& listing) const;
  bool HasEditableGraphs() const;
  Address AddLoneSet(Address graph, PinnedAddress to, uint8_t value, size_t bytes,
                     Address after) const;
  void RemoveEdges(Address graph, Address node) const;

  OwnCalls call_;
  mutable std::atomic<int> first_type_ = -1;
  int (*capture_info_)(Address, int*, uint64_t*, Address*, const Address**, size_t*) = nullptr;
  int (*capture_info_with_data_)(Address, int*, uint64_t*, Address*, const Address**,
                                 const EdgeData**, size_t*) = nullptr;
  int (*nodes_)(Address, Address*, size_t*) = nullptr;
  int (*edges_)(Address, Address*, Address*, size_t*) = nullptr;
  int (*edges_with_data_)(Address, Address*, Address*, EdgeData*, size_t*) = nullptr;
  int (*type_)(Address, int*) = nullptr;
  int (*child_)(Address, Address*) = nullptr;
  int (*kernel_parameters_)(Address, void*) = nullptr;
  int (*function_name_)(const char**, Address) = nullptr;
  int (*kernel_name_)(const char**, Address) = nullptr;
  int (*current_context_)(Address*) = nullptr;
  int (*add_set_)(Address*, Address, const Address*, size_t, const void*, Address) = nullptr;
  int (*add_edges_)(Address, const Address*, const Address*, size_t) = nullptr;
  int (*add_host_)(Address*, Address, const Address*, size_t, const HipHostNode*) = nullptr;
  int (*remove_edges_)(Address, const Address*, const Address*, size_t) = nullptr;
  int (*predecessors_)(Address, Address*, size_t*) = nullptr;
  int (*successors_)(Address, Address*, size_t*) = nullptr;
  int (*version_)(int*) = nullptr;
  int (*destroy_node_)(Address) = nullptr;
  int (*create_)(Address*, unsigned) = nullptr;
  int (*add_empty_)(Address*, Address, const Address*, size_t) = nullptr;
  int (*destroy_)(Address) = nullptr;
};

}  // namespace gpuguard::hooks
