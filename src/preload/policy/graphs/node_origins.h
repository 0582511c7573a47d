#pragma once

#include <mutex>
#include <unordered_map>
#include <vector>

#include "model/flat_graph.h"
#include "preload/record/kernel_table.h"
#include "preload/record/thread_state.h"

namespace gpuguard::preload {

// What the call in progress says of the node that it makes or changes.
log::Node NodeFrom(const ThreadState& thread);

// Where each node of the program's graphs came from, and with which arguments. Thread-safe.
class NodeOrigins {
 public:
  NodeOrigins(KernelTable& kernels, log::HeapWriter& heap) : kernels_(kernels), heap_(heap) {}

  // `graph` is 0 if the call does not name it. False if earlier work of this capture made the node.
  bool Set(Address graph, Address node, const ThreadState& thread);
  // `copy` is a clone of `original`, and ends with `owner`.
  void Copy(const GraphApi& api, Address original, Address copy, Address owner);
  void Forget(Address graph);
  // A capture that fails destroys its graph.
  void EndCapture(uint64_t capture, bool succeeded);
  // Completes the records. A node whose making was not seen gets the site of `call`.
  void Fill(const GraphApi& api, FlatGraph& flat, const log::Event& call);

 private:
  struct Origin {
    log::Node node;
    std::shared_ptr<log::HeapPin> pin;
    Address owner = 0;
    uint64_t capture = 0;
  };

  std::optional<Origin> Find(Address node);
  bool Store(Address node, Origin origin);

  KernelTable& kernels_;
  log::HeapWriter& heap_;
  std::mutex mutex_;
  std::unordered_map<Address, Origin> origins_;
  std::unordered_map<Address, std::vector<Address>> members_;
  std::unordered_map<uint64_t, Address> captured_graphs_;
};

}  // namespace gpuguard::preload
