#include <thread>

#include "tests/sim/tests/fixture.h"

namespace gpuguard::sim {
namespace {

class Captures : public SimTest {
 protected:
  void Begin(cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal) {
    EXPECT_OK(cudaStreamBeginCapture(stream_, mode));
  }
  cudaError_t End() { return cudaStreamEndCapture(stream_, &graph_); }

  cudaError_t Replay() {
    cudaGraphExec_t executable = nullptr;
    EXPECT_OK(cudaGraphInstantiate(&executable, graph_, 0));
    EXPECT_OK(cudaGraphDestroy(graph_));
    EXPECT_OK(cudaGraphLaunch(executable, stream_));
    return cudaStreamSynchronize(stream_);
  }

  cudaError_t AllocateOnAnotherThread(cudaStreamCaptureMode mode) {
    cudaError_t result = cudaSuccess;
    std::thread([&] {
      void* block = nullptr;
      EXPECT_OK(cuCtxSetCurrent(context_));
      EXPECT_OK(cudaThreadExchangeStreamCaptureMode(&mode));
      result = cudaMalloc(&block, 1);
    }).join();
    return result;
  }

  cudaStream_t stream_ = NewStream();
  cudaGraph_t graph_ = nullptr;
};

TEST_F(Captures, WorkRunsOnlyAtReplay) {
  Begin();
  Mark(stream_);
  EXPECT_OK(faulty_.Launch(stream_));
  EXPECT_OK(End());
  EXPECT_OK(cudaDeviceSynchronize());
  EXPECT_FALSE(Marked());
  EXPECT_EQ(Replay(), cudaErrorIllegalAddress);
  EXPECT_TRUE(Marked());
}

TEST_F(Captures, QuerySpoilsEvenARelaxedCapture) {
  Begin(cudaStreamCaptureModeRelaxed);
  EXPECT_EQ(cudaStreamQuery(stream_), cudaErrorStreamCaptureUnsupported);
  EXPECT_EQ(good_.Launch(stream_), cudaErrorStreamCaptureInvalidated);
  EXPECT_EQ(End(), cudaErrorStreamCaptureInvalidated);
  EXPECT_EQ(graph_, nullptr);
  EXPECT_OK(good_.Launch(stream_));
}

TEST_F(Captures, LegacyStreamMayBeAskedAboutButNotUsed) {
  cudaStreamCaptureStatus status{};
  Begin();
  EXPECT_EQ(cudaStreamIsCapturing(nullptr, &status), cudaErrorStreamCaptureImplicit);
  EXPECT_OK(good_.Launch(stream_));
  EXPECT_EQ(good_.Launch(), cudaErrorStreamCaptureImplicit);
  EXPECT_EQ(End(), cudaErrorStreamCaptureInvalidated);
}

TEST_F(Captures, ModesGovernUnsafeCalls) {
  Begin(cudaStreamCaptureModeThreadLocal);
  EXPECT_OK(AllocateOnAnotherThread(cudaStreamCaptureModeGlobal));
  EXPECT_OK(End());
  Begin();
  EXPECT_OK(AllocateOnAnotherThread(cudaStreamCaptureModeRelaxed));
  EXPECT_EQ(AllocateOnAnotherThread(cudaStreamCaptureModeGlobal),
            cudaErrorStreamCaptureUnsupported);
  EXPECT_EQ(End(), cudaErrorStreamCaptureInvalidated);
}

TEST_F(Captures, ForksMustBeJoined) {
  cudaStream_t side = NewStream();
  for (const bool join : {false, true}) {
    Begin();
    EXPECT_OK(cudaStreamWaitEvent(side, RecordIn(stream_)));
    EXPECT_OK(good_.Launch(side));
    if (join) {
      EXPECT_OK(cudaStreamWaitEvent(stream_, RecordIn(side)));
    }
    EXPECT_EQ(End(), join ? cudaSuccess : cudaErrorStreamCaptureUnjoined);
  }
}

TEST_F(Captures, NodesNameTheirKernelsAndUpdatesKeepTheirShape) {
  Begin();
  EXPECT_OK(good_.Launch(stream_, 3));
  EXPECT_OK(End());
  CUgraphNode node = nullptr;
  size_t count = 1;
  CUDA_KERNEL_NODE_PARAMS parameters{};
  const char* name = nullptr;
  EXPECT_OK(cuGraphGetNodes(graph_, &node, &count));
  EXPECT_OK(cuGraphKernelNodeGetParams(node, &parameters));
  EXPECT_OK(cuFuncGetName(&name, parameters.func));
  EXPECT_STREQ(name, "good");
  EXPECT_EQ(parameters.gridDimX, 3);

  cudaGraphExec_t executable = nullptr;
  cudaGraphExecUpdateResultInfo info{};
  EXPECT_OK(cudaGraphInstantiate(&executable, graph_, 0));
  EXPECT_OK(cudaGraphExecUpdate(executable, graph_, &info));
  EXPECT_OK(cudaGraphAddEmptyNode(&node, graph_, nullptr, 0));
  EXPECT_EQ(cudaGraphExecUpdate(executable, graph_, &info), cudaErrorGraphExecUpdateFailure);
}

}  // namespace
}  // namespace gpuguard::sim
