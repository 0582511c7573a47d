#include <sys/mman.h>
#include <unistd.h>

#include <set>

#include "tests/sim/tests/fixture.h"

namespace gpuguard::sim {
namespace {

class Graphs : public SimTest {
 protected:
  static cudaGraph_t NewGraph() {
    cudaGraph_t graph = nullptr;
    EXPECT_OK(cudaGraphCreate(&graph, 0));
    return graph;
  }

  static cudaKernelNodeParams CallOf(const ForeignKernel& kernel) {
    return {const_cast<void*>(kernel.entry()), 1, 1, 0, nullptr, nullptr};
  }

  static cudaGraphNode_t Add(cudaGraph_t graph, const ForeignKernel& kernel,
                             cudaGraphNode_t after = nullptr) {
    const cudaKernelNodeParams call = CallOf(kernel);
    cudaGraphNode_t node = nullptr;
    EXPECT_OK(cudaGraphAddKernelNode(&node, graph, &after, after != nullptr, &call));
    return node;
  }

  static cudaGraphNode_t AddChild(cudaGraph_t graph, cudaGraph_t child) {
    cudaGraphNode_t node = nullptr;
    EXPECT_OK(cudaGraphAddChildGraphNode(&node, graph, nullptr, 0, child));
    return node;
  }

  static cudaGraphNode_t AddSet(cudaGraph_t graph, void* byte, unsigned value) {
    const cudaMemsetParams set{byte, 0, value, 1, 1, 1};
    cudaGraphNode_t node = nullptr;
    EXPECT_OK(cudaGraphAddMemsetNode(&node, graph, nullptr, 0, &set));
    return node;
  }

  cudaError_t Instantiate() { return cudaGraphInstantiate(&executable_, graph_, 0); }

  cudaError_t Replay() {
    EXPECT_OK(cudaGraphLaunch(executable_, nullptr));
    return cudaDeviceSynchronize();
  }

  cudaGraph_t graph_ = NewGraph();
  cudaGraphExec_t executable_ = nullptr;
};

TEST_F(Graphs, ReadyNodesRunInVaryingOrderAndEdgesFixIt) {
  cudaGraphNode_t first = AddSet(graph_, pinned_ + 1, 1);
  cudaGraphNode_t second = AddSet(graph_, pinned_ + 1, 2);
  for (const std::set<uint32_t>& expected : {std::set{1U, 2U}, std::set{1U}}) {
    EXPECT_OK(Instantiate());
    std::set<uint32_t> last;
    for (int i = 0; i < 64 && Replay() == cudaSuccess; ++i) last.insert(pinned_[1]);
    EXPECT_EQ(last, expected);
    cudaGraphAddDependencies(graph_, &second, &first, nullptr, 1);
  }
  EXPECT_OK(cudaGraphAddDependencies(graph_, &first, &second, nullptr, 1));
  EXPECT_EQ(Instantiate(), cudaErrorInvalidValue);
}

TEST_F(Graphs, RemovedNodeStillRunsButCannotBeChanged) {
  cudaGraphNode_t node = Add(graph_, faulty_);
  Add(graph_, good_, node);
  EXPECT_OK(Instantiate());
  EXPECT_OK(cudaGraphNodeSetEnabled(executable_, node, 0));
  EXPECT_OK(Replay());
  EXPECT_OK(cudaGraphNodeSetEnabled(executable_, node, 1));
  EXPECT_OK(cudaGraphDestroyNode(node));
  size_t edges = 1;
  EXPECT_OK(cudaGraphGetEdges(graph_, nullptr, nullptr, nullptr, &edges));
  EXPECT_EQ(edges, 0);
  const cudaKernelNodeParams call = CallOf(good_);
  EXPECT_EQ(cudaGraphExecKernelNodeSetParams(executable_, node, &call), cudaErrorInvalidValue);
  EXPECT_EQ(Replay(), cudaErrorIllegalAddress);
}

TEST_F(Graphs, MemoryNodesFreezeTheirGraph) {
  cudaStream_t stream = NewStream();
  void* block = nullptr;
  EXPECT_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  EXPECT_OK(cudaMallocAsync(&block, 1, stream));
  EXPECT_OK(cudaStreamEndCapture(stream, &graph_));
  EXPECT_EQ(cudaGraphDestroyNode(Add(graph_, good_)), cudaErrorInvalidValue);
  EXPECT_OK(Instantiate());
  EXPECT_EQ(Instantiate(), cudaErrorNotSupported);
}

TEST_F(Graphs, ProgrammaticEdgesNeedAQueryWithData) {
  cudaGraphNode_t from = Add(graph_, good_);
  cudaGraphNode_t to = Add(graph_, good_);
  cudaGraphNode_t set = AddSet(graph_, device_, 0);
  cudaGraphEdgeData data{};
  data.type = cudaGraphDependencyTypeProgrammatic;
  EXPECT_EQ(cudaGraphAddDependencies(graph_, &from, &set, &data, 1), cudaErrorInvalidValue);
  EXPECT_OK(cudaGraphAddDependencies(graph_, &from, &to, &data, 1));
  EXPECT_OK(cudaGraphClone(&graph_, graph_));
  size_t count = 1;
  data = {};
  EXPECT_EQ(cudaGraphGetEdges(graph_, &from, &to, nullptr, &count), cudaErrorLossyQuery);
  EXPECT_OK(cudaGraphGetEdges(graph_, &from, &to, &data, &count));
  EXPECT_EQ(data.type, cudaGraphDependencyTypeProgrammatic);
}

TEST_F(Graphs, UpdatesLookIntoChildGraphs) {
  cudaGraph_t chain = NewGraph();
  Add(chain, good_, Add(chain, good_));
  cudaGraphNode_t node = AddChild(graph_, chain);
  EXPECT_OK(Instantiate());

  cudaGraph_t child = NewGraph();
  cudaGraphNode_t from = Add(child, faulty_);
  cudaGraphNode_t to = Add(child, good_);
  cudaGraph_t update = NewGraph();
  AddChild(update, child);
  cudaGraphExecUpdateResultInfo info{};
  EXPECT_EQ(cudaGraphExecUpdate(executable_, update, &info), cudaErrorGraphExecUpdateFailure);
  EXPECT_EQ(info.result, cudaGraphExecUpdateErrorTopologyChanged);
  EXPECT_NE(info.errorNode, nullptr);
  EXPECT_OK(Replay());

  EXPECT_OK(cudaGraphAddDependencies(child, &from, &to, nullptr, 1));
  EXPECT_OK(cudaGraphExecChildGraphNodeSetParams(executable_, node, child));
  EXPECT_EQ(Replay(), cudaErrorIllegalAddress);
}

TEST_F(Graphs, ConditionalNodeRunsTheBodyThatItsValueChooses) {
  cudaGraphNodeParams choice{};
  choice.type = cudaGraphNodeTypeConditional;
  choice.conditional.type = cudaGraphCondTypeIf;
  choice.conditional.size = 2;
  EXPECT_OK(cudaGraphConditionalHandleCreate(&choice.conditional.handle, graph_, 1,
                                             cudaGraphCondAssignDefault));
  cudaGraphNode_t node = nullptr;
  ASSERT_EQ(cudaGraphAddNode(&node, graph_, nullptr, nullptr, 0, &choice), cudaSuccess);
  AddSet(choice.conditional.phGraph_out[0], pinned_ + 1, 1);
  Add(choice.conditional.phGraph_out[1], faulty_);
  cudaGraph_t clone = nullptr;
  EXPECT_EQ(cudaGraphClone(&clone, graph_), cudaErrorNotSupported);
  EXPECT_OK(Instantiate());
  EXPECT_OK(Replay());
  EXPECT_TRUE(Marked());
}

TEST_F(Graphs, DriverReadsTheKernelsThatTheRuntimeCaptured) {
  const ForeignKernel kernel("_Z4fillcPf", Parameters<char, void*>());
  cudaStream_t stream = NewStream();
  EXPECT_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  EXPECT_OK(kernel.LaunchWith(stream, 'x', device_));
  CUstreamCaptureStatus status{};
  const CUgraphNode* frontier = nullptr;
  size_t count = 0;
  EXPECT_OK(cuStreamGetCaptureInfo(stream, &status, nullptr, nullptr, &frontier, nullptr, &count));
  ASSERT_EQ(count, 1);
  CUgraphNode node = frontier[0];
  EXPECT_OK(cudaStreamEndCapture(stream, &graph_));

  CUDA_KERNEL_NODE_PARAMS call{};
  ASSERT_EQ(cuGraphKernelNodeGetParams(node, &call), CUDA_SUCCESS);
  EXPECT_EQ(*static_cast<char*>(call.kernelParams[0]), 'x');
  EXPECT_EQ(*static_cast<void**>(call.kernelParams[1]), device_);
  const char* name = nullptr;
  EXPECT_OK(cuFuncGetName(&name, call.func));
  EXPECT_STREQ(name, "_Z4fillcPf");
  size_t offset = 0;
  size_t size = 0;
  EXPECT_OK(cuKernelGetParamInfo(call.kern, 1, &offset, &size));
  EXPECT_EQ(std::pair(offset, size), std::pair(8UL, 8UL));
  EXPECT_EQ(cuFuncGetParamInfo(call.func, 2, &offset, &size), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Graphs, FaultStopsTheNodesBehindIt) {
  cudaGraphNode_t from = Add(graph_, faulty_);
  cudaGraphNode_t to = AddSet(graph_, pinned_ + 1, 1);
  EXPECT_OK(cudaGraphAddDependencies(graph_, &from, &to, nullptr, 1));
  EXPECT_OK(Instantiate());
  EXPECT_EQ(Replay(), cudaErrorIllegalAddress);
  EXPECT_FALSE(Marked());
}

TEST_F(Graphs, GenericCallsChangeTheGraphOrItsExecutableButNotBoth) {
  cudaGraphNodeParams set{};
  set.type = cudaGraphNodeTypeMemset;
  set.memset = {pinned_ + 1, 0, 1, 1, 1, 1};
  cudaGraphNode_t node = nullptr;
  EXPECT_OK(cudaGraphAddNode(&node, graph_, nullptr, nullptr, 0, &set));
  EXPECT_OK(Instantiate());
  set.memset.value = 2;
  EXPECT_OK(cudaGraphNodeSetParams(node, &set));
  EXPECT_OK(Replay());
  EXPECT_EQ(pinned_[1], 1);
  set.memset.value = 3;
  EXPECT_OK(cudaGraphExecNodeSetParams(executable_, node, &set));
  EXPECT_OK(Replay());
  EXPECT_EQ(pinned_[1], 3);
  cudaMemsetParams kept{};
  EXPECT_OK(cudaGraphMemsetNodeGetParams(node, &kept));
  EXPECT_EQ(kept.value, 2);
  EXPECT_EQ(cudaGraphNodeSetParams(Add(graph_, good_), &set), cudaErrorInvalidValue);
}

TEST_F(Graphs, CopyPassesThroughMemoryOfTheGraph) {
  cudaMemAllocNodeParams request{};
  request.poolProps.allocType = cudaMemAllocationTypePinned;
  request.poolProps.location.type = cudaMemLocationTypeDevice;
  request.bytesize = 4;
  cudaGraphNode_t nodes[4] = {};
  EXPECT_OK(cudaGraphAddMemAllocNode(nodes, graph_, nullptr, 0, &request));
  EXPECT_OK(cudaGraphAddMemcpyNode1D(nodes + 1, graph_, nodes, 1, request.dptr, pinned_ + 2, 4,
                                     cudaMemcpyDefault));
  EXPECT_OK(cudaGraphAddMemcpyNode1D(nodes + 2, graph_, nodes + 1, 1, pinned_ + 1, request.dptr, 4,
                                     cudaMemcpyDefault));
  EXPECT_OK(cudaGraphAddMemFreeNode(nodes + 3, graph_, nodes + 2, 1, request.dptr));
  EXPECT_OK(Instantiate());
  pinned_[2] = 7;
  EXPECT_OK(Replay());
  EXPECT_EQ(pinned_[1], 7);
  cudaMemcpy3DParms copy{};
  EXPECT_OK(cudaGraphMemcpyNodeGetParams(nodes[2], &copy));
  EXPECT_EQ(copy.srcPtr.ptr, request.dptr);
  EXPECT_EQ(copy.extent.width, 4);
  EXPECT_EQ(cudaGraphRemoveDependencies(graph_, nodes + 1, nodes + 2, nullptr, 1),
            cudaErrorInvalidValue);
}

TEST_F(Graphs, SetsReachAPageThatIsRegisteredThroughTwoMappings) {
  const int file = memfd_create("page", 0);
  EXPECT_OK(ftruncate(file, 4096));
  char* views[2] = {};
  for (char*& view : views) {
    view = static_cast<char*>(mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  }
  close(file);
  CUcontext other = nullptr;
  EXPECT_OK(cuMemHostRegister(views[0], 4096, 0));
  EXPECT_OK(cuCtxCreate(&other, nullptr, 0, 1));
  EXPECT_OK(cuMemHostRegister(views[1], 4096, 0));
  EXPECT_OK(cuCtxDestroy(other));
  EXPECT_EQ(cuMemHostUnregister(views[1]), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
  AddSet(graph_, views[0] + 3, 7);
  EXPECT_OK(Instantiate());
  EXPECT_OK(Replay());
  EXPECT_EQ(views[1][3], 7);
}

}  // namespace
}  // namespace gpuguard::sim
