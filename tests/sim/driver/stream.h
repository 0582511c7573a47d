#pragma once

#include <optional>

#include "tests/sim/driver/context.h"
#include "tests/sim/driver/operation.h"

namespace gpuguard::sim {
struct Capture;
}  // namespace gpuguard::sim

struct CUstream_st {
  static constexpr char kNoun[] = "stream";

  explicit CUstream_st(CUctx_st& owner) : context(owner), queue(owner.engine) {}

  bool legacy() const { return this == context.legacy_stream; }
  bool blocking() const { return (flags & CU_STREAM_NON_BLOCKING) == 0; }

  CUctx_st& context;
  gpuguard::sim::Queue queue;
  unsigned flags = 0;
  int priority = 0;
  uint64_t id = gpuguard::sim::NextId();

  // What its newest kernel waited for, while nothing but stream writes has followed that.
  std::optional<std::vector<gpuguard::sim::Point>> kernel_start;

  std::shared_ptr<gpuguard::sim::Capture> capture;
  // What the next captured node will depend on.
  std::vector<CUgraphNode> frontier;
  std::vector<CUgraphEdgeData> frontier_data;  // Lent to the caller of a query.
};

namespace gpuguard::sim {

using Stream = CUstream_st;

CUstream CreateStream(Context& context, unsigned flags, int priority);
// Takes a handle that has been through SIM_STREAM.
Stream& GetStream(CUstream handle);
// As GetStream, for a call that acts on the stream, and so falls under the rules of capture.
Stream& UseStream(CUstream handle);

// All that the stream's next work must wait for, the legacy stream's barriers included. Its own
// queue comes first.
std::vector<Point> Predecessors(const Stream& stream);
// Queues the task behind its predecessors. The stream must not be capturing.
Point Enqueue(Stream& stream, Task task);
// Queues the operation, or captures it.
void Submit(Stream& stream, Operation operation);

}  // namespace gpuguard::sim
