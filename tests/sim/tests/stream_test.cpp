#include "tests/sim/tests/fixture.h"

namespace gpuguard::sim {
namespace {

using Streams = SimTest;

TEST_F(Streams, LegacyStreamAndBlockingStreamsWaitForEachOther) {
  Hold(NewStream());
  EXPECT_OK(good_.Launch());
  Mark(cudaStreamPerThread);
  EXPECT_EQ(cudaStreamQuery(cudaStreamPerThread), cudaErrorNotReady);
  EXPECT_OK(cudaGetLastError());
  Open();
  EXPECT_OK(cudaStreamSynchronize(cudaStreamPerThread));
  EXPECT_TRUE(Marked());
}

TEST_F(Streams, NonBlockingStreamWaitsOnlyForEvents) {
  cudaStream_t stream = NewStream(cudaStreamNonBlocking);
  Hold(nullptr);
  EXPECT_OK(good_.Launch(stream));
  EXPECT_OK(cudaStreamSynchronize(stream));
  EXPECT_OK(cudaStreamWaitEvent(stream, RecordIn(nullptr)));
  EXPECT_EQ(cudaStreamQuery(stream), cudaErrorNotReady);
}

TEST_F(Streams, WorkOutlivesItsStream) {
  cudaStream_t stream = NewStream(cudaStreamNonBlocking);
  Hold(stream);
  Mark(stream);
  EXPECT_OK(cudaStreamDestroy(stream));
  testing::FLAGS_gtest_death_test_style = "threadsafe";
  EXPECT_DEATH(cudaStreamQuery(stream), "destroyed or invalid stream");
  Open();
  EXPECT_OK(cudaDeviceSynchronize());
  EXPECT_TRUE(Marked());
}

TEST_F(Streams, CopiesBlockOnlyAsPromised) {
  int value = 7;
  Hold(nullptr);
  EXPECT_OK(cudaMemset(device_, 0, 64));
  EXPECT_OK(cudaMemcpyAsync(device_, &value, 4, cudaMemcpyHostToDevice));
  value = 0;
  void* second = static_cast<char*>(device_) + 4;
  EXPECT_OK(cudaMemcpy(second, device_, 4, cudaMemcpyDeviceToDevice));
  Open();
  EXPECT_OK(cudaMemcpy(&value, second, 4, cudaMemcpyDeviceToHost));
  EXPECT_EQ(value, 7);
}

TEST_F(Streams, FaultShowsAtTheNextWaitAndThenStays) {
  void* block = nullptr;
  EXPECT_OK(faulty_.Launch());
  Mark(nullptr);
  EXPECT_OK(good_.Launch());
  EXPECT_OK(cudaMalloc(&block, 1));
  EXPECT_OK(cudaGetLastError());
  EXPECT_EQ(cudaStreamSynchronize(nullptr), cudaErrorIllegalAddress);
  EXPECT_EQ(cudaGetLastError(), cudaErrorIllegalAddress);
  EXPECT_EQ(good_.Launch(), cudaErrorIllegalAddress);
  EXPECT_EQ(cudaMalloc(&block, 1), cudaErrorIllegalAddress);
  EXPECT_FALSE(Marked());
}

TEST_F(Streams, AfterAFaultCallbacksRunButHostFunctionsDoNot) {
  static std::atomic<int> seen;
  EXPECT_OK(faulty_.Launch());
  EXPECT_OK(cudaLaunchHostFunc(
      nullptr, [](void*) { ADD_FAILURE(); }, nullptr));
  const auto callback = [](cudaStream_t, cudaError_t error, void*) {
    seen = error;
    seen.notify_one();
  };
  EXPECT_OK(cudaStreamAddCallback(nullptr, callback, nullptr, 0));
  seen.wait(0);
  EXPECT_EQ(seen, cudaErrorIllegalAddress);
}

}  // namespace
}  // namespace gpuguard::sim
