// Captures, graphs and their updates.

#include <algorithm>
#include <cstring>

#include "cli/selftest/check.h"
#include "cli/selftest/gpu.h"

namespace gpuguard::selftest {
namespace {

constexpr int kCaptureModeGlobal = 0;

void NeedGraphMarkers(const Gpu& gpu) {
  gpu.Need(11070, 60'300'000,
           gpu.hip() ? "that needs HIP 6.3" : "that needs a driver for CUDA 11.7");
}

Address Capture(const Gpu& gpu, const std::function<void()>& work) {
  Address graph = 0;
  gpu.begin_capture(gpu.stream(), kCaptureModeGlobal);
  work();
  gpu.end_capture(gpu.stream(), &graph);
  // HIP 5.2 runs such launches at once.
  if (size_t nodes = 0; gpu.graph_nodes && gpu.graph_nodes.Try(graph, nullptr, &nodes) == 0) {
    if (nodes == 0) Skip("this version of HIP cannot capture the launch of a module's kernel");
  }
  return graph;
}

Address CaptureCrash(const Gpu& gpu, Address to) {
  // If launches cannot be captured, a harmless one must be the one to show it.
  Capture(gpu, [&] { gpu.Store(gpu.stream(), gpu.word(1), 1); });
  return Capture(gpu, [&] {
    gpu.Store(gpu.stream(), gpu.word(1), 1);
    gpu.launch.Require(gpu.TryCrash(to));
    gpu.Store(gpu.stream(), gpu.word(2), 2);
  });
}

Address Instantiate(const Gpu& gpu, Address graph) {
  Address exec = 0;
  gpu.instantiate(&exec, graph, 0);
  return exec;
}

void Update(const Gpu& gpu, Address exec, Address graph) {
  UpdateResult result{};
  if (gpu.update_graph) return gpu.update_graph(exec, graph, &result);
  gpu.update_graph_v1(exec, graph, &result.node, &result.result);
}

void LaunchAndFault(const Gpu& gpu, Address exec) {
  Note(kArmed);
  gpu.AllowFault(gpu.launch_graph.name(), gpu.launch_graph.Try(exec, gpu.stream()));
  gpu.AwaitFault();
}

// The launch on the other stream makes gpuguard pin memory and query, which a capture forbids
// unless the thread has relaxed its rules.
void LaunchBesideCapture(const Job& job) {
  const Gpu gpu(job);
  const Address other = gpu.NewStream();
  const Address graph = Capture(gpu, [&] {
    gpu.Store(gpu.stream(), gpu.word(1), 1);
    gpu.Store(other, gpu.word(2), 2);
  });
  gpu.sync_stream(other);
  gpu.launch_graph(Instantiate(gpu, graph), gpu.stream());
  gpu.ExpectWord(gpu.word(1), 1);
  gpu.ExpectWord(gpu.word(2), 2);
}

Judgement JudgeCapture(std::span<const Evidence> runs) {
  ExpectNoFinding(runs[0].ReadReport());
  return {};
}

// The node is that of hooks/graph_calls.cpp.
void SetHostByte(const Job& job) {
  const Gpu gpu(job);
  const Gpu::Pinned page = gpu.PinSharedPage();
  const DriverSetNode set{page.device + 1, 1, 1, 1, 1, 1};
  Address graph = 0;
  Address node = 0;
  gpu.create_graph(&graph, 0);
  gpu.add_set_node(&node, graph, nullptr, 0, &set, gpu.context());
  gpu.launch_graph(Instantiate(gpu, graph), gpu.stream());
  gpu.sync_stream(gpu.stream());
  if (std::memcmp(page.host, "\0\1\0\0", 4) != 0) Fail("the node did not set just its one byte");
}

// Hands `use` the description of a node that stores `value` in a word.
void WithStoreNode(const Gpu& gpu, size_t word, uint32_t value,
                   const std::function<void(const void*)>& use) {
  Address to = gpu.word(word);
  std::array<void*, 2> list = {&to, &value};
  const auto arguments = reinterpret_cast<Address>(list.data());
  const Address function = gpu.FunctionOf(kStore);
  constexpr Dim3 kOne{1, 1, 1};
  const DriverKernelNode2 node{function, kOne, kOne, 0, arguments, 0, 0, 0};
  use(&node);
}

Address AddStore(const Gpu& gpu, Address graph, size_t word, uint32_t value,
                 const std::vector<Address>& after = {}) {
  Address node = 0;
  WithStoreNode(gpu, word, value, [&](const void* parameters) {
    gpu.add_kernel_node(&node, graph, after.empty() ? nullptr : after.data(), after.size(),
                        parameters);
  });
  return node;
}

// Two graphs have two roots and a sink, with the edges in the same order but the roots made in
// the opposite one. Overwriting one root afterwards shows which of the new ones it was paired with.
// HIP pairs them otherwise, and gpuguard does not count on it there.
void PairNodes(const Job& job) {
  const Gpu gpu(job);
  for (const size_t word : {1, 2}) gpu.Store(gpu.stream(), gpu.word(word), 0);
  Address first = 0;
  Address second = 0;
  gpu.create_graph(&first, 0);
  gpu.create_graph(&second, 0);
  const Address left = AddStore(gpu, first, 3, 1);
  const Address right = AddStore(gpu, first, 4, 1);
  AddStore(gpu, first, 5, 1, {left, right});
  const Address new_right = AddStore(gpu, second, 2, 1);
  const Address new_left = AddStore(gpu, second, 1, 1);
  AddStore(gpu, second, 5, 1, {new_left, new_right});

  const Address exec = Instantiate(gpu, first);
  Update(gpu, exec, second);
  WithStoreNode(gpu, 3, 2,
                [&](const void* parameters) { gpu.set_kernel_node(exec, left, parameters); });
  gpu.launch_graph(exec, gpu.stream());
  gpu.ExpectWord(gpu.word(3), 2);
  if (gpu.Read(gpu.word(1)) != 0 || gpu.Read(gpu.word(2)) != 1) {
    Fail("the update did not pair the nodes by the order of their edges");
  }
}

void CrashInGraph(const Job& job) {
  const Gpu gpu(job);
  LaunchAndFault(gpu, Instantiate(gpu, CaptureCrash(gpu, kBadAddress)));
}

Judgement JudgeGraph(std::span<const Evidence> runs) {
  const Json fault = OnlyFinding(runs[0].ReadReport(), "fault");
  if (!Contains(SuspectsOf(fault), kCrash.name) ||
      SuspectNamed(fault, kCrash.name).at("graph").is_null()) {
    Fail("the verdict suspected ", SuspectsOf(fault), ", and not the node ", kCrash.name);
  }
  if (fault.at("certain") == true) Fail("the verdict was certain without proof");
  return {};
}

void CrashInMarkedGraph(const Job& job) {
  const Gpu gpu(job);
  NeedGraphMarkers(gpu);
  LaunchAndFault(gpu, Instantiate(gpu, CaptureCrash(gpu, kBadAddress)));
}

// The first launch leaves every node's marker set, which the second must clear.
void CrashAfterUpdate(const Job& job) {
  const Gpu gpu(job);
  NeedGraphMarkers(gpu);
  const Address exec = Instantiate(gpu, CaptureCrash(gpu, gpu.word()));
  gpu.launch_graph(exec, gpu.stream());
  gpu.ExpectWord(gpu.word(2), 2);
  Update(gpu, exec, CaptureCrash(gpu, kBadAddress));
  LaunchAndFault(gpu, exec);
}

Judgement JudgeMarkedGraph(std::span<const Evidence> runs) {
  const Json arguments = runs[0].ExpectCulprit(kCrash.name).at("suspects").at(0).at("arguments");
  if (!arguments.is_null() &&
      std::ranges::count(Fields(arguments, "/value"), Hex(kBadAddress)) == 0) {
    Fail("the verdict shows other arguments than the node had");
  }
  return {};
}

}  // namespace

std::vector<Check> GraphChecks() {
  const std::vector<std::string> markers = {"GPUGUARD_GRAPH_MARKERS=1"};
  return {
      {.name = "capture",
       .claim = "Markers and sync mode spoil no capture",
       .runs = {Guarded(LaunchBesideCapture, {"GPUGUARD_MARKERS=1", "GPUGUARD_SYNC=1"})},
       .judge = JudgeCapture},
      {.name = "graph-memset",
       .claim = "A memset node can set a byte of pinned memory",
       .runs = {Bare(SetHostByte)},
       .only = Vendor::kCuda},
      {.name = "graph-pairing",
       .claim = "An update pairs nodes by the order of their edges",
       .runs = {Bare(PairNodes)},
       .only = Vendor::kCuda},
      {.name = "graph",
       .claim = "A graph's faulting node is among the suspects",
       .runs = {Guarded(CrashInGraph)},
       .judge = JudgeGraph,
       .ending = Ending::kFault},
      {.name = "graph-markers",
       .claim = "Graph markers name that node",
       .runs = {Guarded(CrashInMarkedGraph, markers)},
       .judge = JudgeMarkedGraph,
       .ending = Ending::kFault},
      {.name = "graph-update",
       .claim = "They still do after a replay and an update",
       .runs = {Guarded(CrashAfterUpdate, markers)},
       .judge = JudgeMarkedGraph,
       .ending = Ending::kFault},
  };
}

}  // namespace gpuguard::selftest
