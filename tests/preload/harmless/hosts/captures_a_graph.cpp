#include <algorithm>
#include <span>

#include "gpu_work.h"

int main() {
  const gpuguard::sim::ForeignKernel kernel("healthy");
  void* block = nullptr;
  cudaStream_t origin = nullptr;
  cudaStream_t side = nullptr;
  cudaEvent_t event = nullptr;
  cudaMalloc(&block, 256);
  cudaStreamCreate(&origin);
  cudaStreamCreate(&side);
  cudaEventCreateWithFlags(&event, cudaEventDisableTiming);

  cudaStreamBeginCapture(origin, cudaStreamCaptureModeGlobal);
  cudaMemsetAsync(block, 0, 256, origin);
  cudaEventRecord(event, origin);
  cudaStreamWaitEvent(side, event);
  kernel.Launch(origin);
  kernel.Launch(side);
  cudaEventRecord(event, side);
  cudaStreamWaitEvent(origin, event);
  kernel.Launch(origin);
  cudaGraph_t graph = nullptr;
  printf("captured %d\n", cudaStreamEndCapture(origin, &graph));

  cudaGraphNode_t nodes[32];
  size_t count = 32;
  cudaGraphGetNodes(graph, nodes, &count);
  printf("%zu nodes\n", count);
  for (cudaGraphNode_t node : std::span(nodes, count)) {
    cudaGraphNodeType type{};
    cudaGraphNodeGetType(node, &type);
    printf("type %d\n", type);
  }
  cudaGraphNode_t from[32];
  cudaGraphNode_t to[32];
  size_t edges = 32;
  cudaGraphGetEdges(graph, from, to, nullptr, &edges);
  const auto index = [&](cudaGraphNode_t node) { return std::ranges::find(nodes, node) - nodes; };
  for (size_t i = 0; i < edges; ++i) printf("%td -> %td\n", index(from[i]), index(to[i]));

  cudaGraphExec_t executable = nullptr;
  cudaGraphInstantiate(&executable, graph);
  cudaGraphLaunch(executable, origin);
  printf("replayed %d\n", cudaStreamSynchronize(origin));
}
