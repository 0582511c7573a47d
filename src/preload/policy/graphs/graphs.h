#pragma once

#include <unordered_map>

#include "model/executable_graph.h"
#include "preload/policy/graphs/node_origins.h"
#include "preload/policy/markers/graph_markers.h"
#include "preload/policy/markers/markers.h"
#include "preload/record/session.h"

namespace gpuguard::preload {

// Follows the program's graphs from capture to launch, so that the log has each launch's nodes.
class GraphPolicy {
 public:
  GraphPolicy(Session& session, MarkerPolicy& markers);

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
  void OutdateIfOnDevice(const ExecutableGraph* changed);
  void AfterCapturedWork(const GraphApi& api, const Call& call, ThreadState& thread);

  Session& session_;
  MarkerPolicy& markers_;
  NodeOrigins origins_;
  // Under the session's lock.
  FlagSpace flags_;
  std::unordered_map<Address, ExecutableGraph> execs_;
  std::vector<const ExecutableGraph*> on_device_;  // Those that kernels may launch.
};

}  // namespace gpuguard::preload
