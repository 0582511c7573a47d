// Graphs that are captured, built, nested, cloned and updated, and then fault when replayed.

#include <chrono>
#include <thread>

#include "gpu.h"

__global__ void add(int* sum, int amount) { *sum += amount; }
__global__ void scale(int* sum, int factor) { *sum *= factor; }

__global__ void gate(volatile int* open) {
  while (*open == 0) {
  }
}

GPU(Stream_t) stream;
int* sum;

template <class Work>
GPU(Graph_t)
Capture(Work work) {
  MUST(GPU(StreamBeginCapture)(stream, GPU(StreamCaptureModeGlobal)));
  work();
  GPU(Graph_t) graph = nullptr;
  MUST(GPU(StreamEndCapture)(stream, &graph));
  return graph;
}

GPU(Graph_t) Three(int* scaled) {
  return Capture([=] {
    add<<<1, 1, 0, stream>>>(sum, 1);
    scale<<<1, 1, 0, stream>>>(scaled, 3);  // site: scale
    add<<<1, 1, 0, stream>>>(sum, 2);
  });
}

GPU(GraphExec_t) Instantiate(GPU(Graph_t) graph) {
  GPU(GraphExec_t) executable = nullptr;
  MUST(GPU(GraphInstantiateWithFlags)(&executable, graph, 0));
  return executable;
}

// Ends the program if it faults.
void Replay(GPU(GraphExec_t) executable) {
  MUST(GPU(GraphLaunch)(executable, stream));  // site: replay
  int value = 0;
  const int status = GPU(StreamSynchronize)(stream);
  if (status == 0) MUST(GPU(Memcpy)(&value, sum, sizeof value, GPU(MemcpyDeviceToHost)));
  std::printf("status %d, sum %d\n", status, value);
  if (status != 0) std::exit(1);
}

// Prints all that the program can see of its graph.
GPU(GraphNode_t) SecondNodeOf(GPU(Graph_t) graph) {
  GPU(GraphNode_t) nodes[16] = {};
  size_t count = 16;
  size_t roots = 0;
  MUST(GPU(GraphGetNodes)(graph, nodes, &count));
  MUST(GPU(GraphGetRootNodes)(graph, nullptr, &roots));
  std::printf("%zu nodes, %zu roots\n", count, roots);
  return nodes[1];
}

void Regrown() {
  void* buffer = nullptr;
  MUST(GPU(Malloc)(&buffer, 1024));  // site: buffer
  const auto graph = Three(static_cast<int*>(buffer));
  const auto executable = Instantiate(graph);
  MUST(GPU(GraphDestroy)(graph));
  Replay(executable);
  DeviceMemory(4096);
  MUST(GPU(Free)(buffer));  // site: regrow
  // More than a small log remembers.
  for (int i = 0; i < 500; ++i) MUST(GPU(Free)(DeviceMemory(1 << 20)));
  Replay(executable);
}

void Long() {
  Replay(Instantiate(Capture([] {
    for (int node = 1; node <= 200; ++node) {
      if (node % 2 == 0) {
        add<<<1, 1, 0, stream>>>(sum, 1);  // site: even
      } else {
        scale<<<1, 1, 0, stream>>>(sum + (node == 137 ? 1L << 40 : 0), 1);  // site: odd
      }
    }
  })));
}

void Nested(const std::string& mode) {
  const auto outer = Capture([] { add<<<1, 1, 0, stream>>>(sum, 5); });
  GPU(GraphNode_t) first = nullptr;
  size_t count = 1;
  MUST(GPU(GraphGetNodes)(outer, &first, &count));
  const auto inner = Three(mode == "child" ? nullptr : sum);
  GPU(GraphNode_t) child = nullptr;
  MUST(GPU(GraphAddChildGraphNode)(&child, outer, &first, 1, inner));
  MUST(GPU(GraphDestroy)(inner));
  const auto executable = Instantiate(outer);
  Replay(executable);
  MUST(GPU(GraphExecChildGraphNodeSetParams)(executable, child, Three(nullptr)));
  Replay(executable);
}

void Cloned() {
  const auto graph = Three(nullptr);
  GPU(Graph_t) clone = nullptr;
  MUST(GPU(GraphClone)(&clone, graph));
  MUST(GPU(GraphDestroy)(graph));
  Replay(Instantiate(clone));
}

int Update(GPU(GraphExec_t) executable, GPU(Graph_t) graph) {
#ifdef __HIP_PLATFORM_AMD__
  hipGraphNode_t blamed = nullptr;
  hipGraphExecUpdateResult result{};
  return hipGraphExecUpdate(executable, graph, &blamed, &result);
#else
  cudaGraphExecUpdateResultInfo result{};
  return cudaGraphExecUpdate(executable, graph, &result);
#endif
}

void Updated(const std::string& mode) {
  const auto graph = Three(sum);
  const auto executable = Instantiate(graph);
  const auto node = SecondNodeOf(graph);
  Replay(executable);

  const auto shorter = Capture([] { add<<<1, 1, 0, stream>>>(sum, 1); });
  std::printf("another shape: %d", Update(executable, shorter));
  std::printf(", last error %d\n", GPU(GetLastError)());
  const auto newer = Three(mode == "update" ? nullptr : sum + 1);
  MUST(Update(executable, newer));
  SecondNodeOf(newer);
  MUST(GPU(GraphDestroy)(newer));
  Replay(executable);

  int* target = nullptr;
  int amount = 7;
  void* arguments[] = {&target, &amount};
#ifdef __HIP_PLATFORM_AMD__
  const hipKernelNodeParams kernel{{1}, nullptr, reinterpret_cast<void*>(add), {1}, arguments, 0};
#else
  const cudaKernelNodeParams kernel{reinterpret_cast<void*>(add), {1}, {1}, 0, arguments, nullptr};
#endif
  MUST(GPU(GraphExecKernelNodeSetParams)(executable, node, &kernel));  // site: set
  Replay(executable);
}

void Allocating() {
  Replay(Instantiate(Capture([] {
    void* scratch = nullptr;
    MUST(GPU(MallocAsync)(&scratch, 256, stream));
    add<<<1, 1, 0, stream>>>(static_cast<int*>(scratch), 1);
    scale<<<1, 1, 0, stream>>>(nullptr, 2);
    MUST(GPU(FreeAsync)(scratch, stream));
  })));
}

// The graph cannot end before its launch has returned, and its instance is destroyed meanwhile.
void Gated() {
  volatile int* open = Flag();
  const auto graph = Capture([=] {
    add<<<1, 1, 0, stream>>>(sum, 1);
    gate<<<1, 1, 0, stream>>>(open);
    add<<<1, 1, 0, stream>>>(sum, 2);
  });
  const auto first = Instantiate(graph);
  MUST(GPU(GraphLaunch)(first, stream));
  std::thread opener([=] {
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    *open = 1;
  });
  MUST(GPU(GraphExecDestroy)(first));
  opener.join();
  Replay(Instantiate(graph));
  Replay(Instantiate(Capture([] { scale<<<1, 1, 0, stream>>>(nullptr, 2); })));
}

// The graph allocates, and the host frees after each launch.
void Reallocating() {
  void* scratch = nullptr;
  const auto executable = Instantiate(Capture([&] {
    MUST(GPU(MallocAsync)(&scratch, 256, stream));
    add<<<1, 1, 0, stream>>>(static_cast<int*>(scratch), 1);
  }));
  Replay(executable);
  MUST(GPU(FreeAsync)(scratch, stream));
  MUST(GPU(GraphLaunch)(executable, stream));
  scale<<<1, 1, 0, stream>>>(sum + (1 << 20), 2);
  (void)GPU(StreamSynchronize)(stream);
}

int main(int argc, char** argv) {
  const std::string mode = Mode(argc, argv);
  stream = NewStream();
  sum = DeviceMemory();
  MUST(GPU(Memset)(sum, 0, 2 * sizeof(int)));
  MUST(GPU(DeviceSynchronize)());
  if (mode == "regrown") Regrown();
  if (mode == "long") Long();
  if (mode == "child" || mode == "set-child") Nested(mode);
  if (mode == "clone") Cloned();
  if (mode == "update" || mode == "set-node") Updated(mode);
  if (mode == "gated") Gated();
  if (mode == "reallocates") Reallocating();
  if (mode == "allocates") Allocating();
}
