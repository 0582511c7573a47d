#pragma once

#include <list>
#include <span>
#include <unordered_map>

#include "model/executable_graph.h"
#include "preload/policy/graphs/graph_markers.h"
#include "preload/policy/graphs/node_origins.h"
#include "preload/policy/graphs/stored_graph.h"
#include "preload/record/session.h"

namespace gpuguard::preload {

// Follows the program's graphs from capture to launch, so that the log has each launch's nodes.
class GraphPolicy {
 public:
  // Gives where the markers begin, for the thread's current context; 0 if they cannot be used.
  using PinMarkers = std::function<Address(const Call&, const ThreadState&)>;

  GraphPolicy(Session& session, PinMarkers pin_markers);

  // Whether a call that destroys an executable graph must be left out.
  bool MustKeep(const Call& call);
  void BeforeCall(const Call& call, ThreadState& thread);
  // True if the call failed with our nodes in its graph, and is to be made again without.
  bool AfterCall(const Call& call, ThreadState& thread);

 private:
  ExecutableGraph* Find(Address exec);
  void InsertMarks(const Call& call, ThreadState& thread);
  void Apply(const GraphApi& api, const Call& call, ThreadState& thread, GraphInHand& graph);
  void Discard(Address exec);
  void NoteChange(Address handle);
  void Pin(Address handle, std::span<const log::Node> added);
  std::shared_ptr<StoredGraph> Store(Address handle, ThreadState& thread);
  void BeforeLaunch(Address handle, ThreadState& thread);
  void AfterCapturedWork(const GraphApi& api, const Call& call, ThreadState& thread);

  Session& session_;
  const PinMarkers pin_markers_;
  NodeOrigins origins_;
  // Under the session's lock.
  FlagSpace flags_;
  std::unordered_map<Address, ExecutableGraph> execs_;
  // For each of those: what keeps its names in the heap, and its present version once launched.
  struct InLog {
    std::list<log::HeapPin> pins;
    std::shared_ptr<StoredGraph> stored;
  };
  std::unordered_map<Address, InLog> in_log_;
  std::vector<const ExecutableGraph*> on_device_;  // Those that kernels may launch.
};

}  // namespace gpuguard::preload
