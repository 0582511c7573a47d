#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <atomic>

#include "tests/sim/foreign_kernel.h"

namespace gpuguard::sim {

#define EXPECT_OK(call) EXPECT_EQ(static_cast<int>(call), 0)

// Each test has a context of its own, which it is free to ruin.
class SimTest : public testing::Test {
 protected:
  SimTest() {
    EXPECT_OK(cuInit(0));
    EXPECT_OK(cuCtxCreate(&context_, nullptr, 0, 0));
    EXPECT_OK(cudaHostAlloc(reinterpret_cast<void**>(&pinned_), 64, cudaHostAllocMapped));
    EXPECT_OK(cudaMalloc(&device_, 64));
  }

  ~SimTest() override {
    Open();
    EXPECT_OK(cuCtxDestroy(context_));
    cudaGetLastError();
  }

  static cudaStream_t NewStream(unsigned flags = cudaStreamDefault) {
    cudaStream_t stream = nullptr;
    EXPECT_OK(cudaStreamCreateWithFlags(&stream, flags));
    return stream;
  }

  static cudaEvent_t RecordIn(cudaStream_t stream) {
    cudaEvent_t event = nullptr;
    EXPECT_OK(cudaEventCreate(&event));
    EXPECT_OK(cudaEventRecord(event, stream));
    return event;
  }

  // Stalls the stream until Open.
  void Hold(cudaStream_t stream) { EXPECT_OK(cuStreamWaitValue32(stream, Word(0), 1, 0)); }
  void Open() { std::atomic_ref(pinned_[0]).store(1); }

  void Mark(cudaStream_t stream) { EXPECT_OK(cuStreamWriteValue32(stream, Word(1), 1, 0)); }
  bool Marked() { return std::atomic_ref(pinned_[1]) != 0; }

  CUdeviceptr Word(int index) { return reinterpret_cast<CUdeviceptr>(&pinned_[index]); }

  const ForeignKernel good_{"good"};
  // The suite runs with --fault 'faulty'.
  const ForeignKernel faulty_{"_Z6faultyPf"};
  CUcontext context_ = nullptr;
  uint32_t* pinned_ = nullptr;
  void* device_ = nullptr;
};

}  // namespace gpuguard::sim
