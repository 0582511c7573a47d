// Calls that put work other than copies into a stream. Compiled once for each default stream.
#include "tests/sim/driver/capture.h"
#include "tests/sim/driver/event.h"
#include "tests/sim/driver/function.h"
#include "tests/sim/driver/graph.h"
#include "tests/sim/driver/pool.h"
#include "tests/sim/driver/value.h"

namespace gpuguard::sim {
namespace {

void LaunchKernel(CUfunction function, Extent grid, Extent block, unsigned shared, CUstream handle,
                  void** arguments, void** extra, bool cooperative, bool programmatic = false) {
  Stream& stream = UseStream(SIM_STREAM(handle));
  Operation operation = KernelOperation({function, grid.x, grid.y, grid.z, block.x, block.y,
                                         block.z, shared, arguments, extra, nullptr, nullptr},
                                        stream.context);
  const uint64_t resident = kMultiprocessors * BlocksPerMultiprocessor(block.x * block.y * block.z);
  Require(!cooperative || uint64_t{grid.x} * grid.y * grid.z <= resident,
          CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
  operation.programmatic = programmatic;
  LoadInto(stream.context, Handles<Function>::Get(function));
  Submit(stream, std::move(operation));
}

void SubmitValues(CUstream handle, std::span<const CUstreamBatchMemOpParams> steps) {
  Stream& stream = UseStream(SIM_STREAM(handle));
  Submit(stream, ValueOperation(steps, stream.context.device));
}

// The wait and write members of the union have one layout.
void SubmitValue(CUstream handle, CUstreamBatchMemOpType type, CUdeviceptr address, uint64_t value,
                 unsigned flags) {
  CUstreamBatchMemOpParams step{};
  step.writeValue.operation = type;
  step.writeValue.address = address;
  step.writeValue.value64 = value;
  step.writeValue.flags = flags;
  SubmitValues(handle, {&step, 1});
}

}  // namespace

extern "C" {

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                        CUstream stream, void** arguments, void** extra) {
  return Call(__func__, [&] {
    LaunchKernel(function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared, stream,
                 arguments, extra, false);
  });
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y,
                                   unsigned grid_z, unsigned block_x, unsigned block_y,
                                   unsigned block_z, unsigned shared, CUstream stream,
                                   void** arguments) {
  return Call(__func__, [&] {
    LaunchKernel(function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared, stream,
                 arguments, nullptr, true);
  });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments,
                          void** extra) {
  return Call(__func__, [&] {
    bool cooperative = false;
    bool programmatic = false;
    std::vector<CUevent> events;
    for (const CUlaunchAttribute& attribute : std::span(Out(config).attrs, config->numAttrs)) {
      if (attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
        cooperative = attribute.value.cooperative != 0;
      if (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
        programmatic = attribute.value.programmaticStreamSerializationAllowed != 0;
      if (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT)
        events.push_back(attribute.value.programmaticEvent.event);
      if (attribute.id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT)
        events.push_back(attribute.value.launchCompletionEvent.event);
    }
    for (CUevent event : events) CheckAttributeEvent(event);
    LaunchKernel(function, {config->gridDimX, config->gridDimY, config->gridDimZ},
                 {config->blockDimX, config->blockDimY, config->blockDimZ}, config->sharedMemBytes,
                 config->hStream, arguments, extra, cooperative, programmatic);
    for (CUevent event : events) RecordKernelStart(event, GetStream(SIM_STREAM(config->hStream)));
  });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  return Call(__func__,
              [&] { Submit(UseStream(SIM_STREAM(stream)), HostOperation(function, data)); });
}

CUresult cuStreamAddCallback(CUstream handle, CUstreamCallback callback, void* data,
                             unsigned flags) {
  return Call(__func__, [&] {
    Require(callback != nullptr && flags == 0);
    Stream& stream = UseStream(SIM_STREAM(handle));
    ForbidDuringCapture(stream);
    const auto work = [handle, callback, data](const Engine& engine) {
      const InHostFunction scope;
      callback(handle, static_cast<CUresult>(engine.error.load()), data);
      return 0;
    };
    Enqueue(stream, {.after = {}, .work = work, .runs_when_halted = true});
  });
}

CUresult cuGraphInstantiateWithParams(CUgraphExec* executable, CUgraph graph,
                                      CUDA_GRAPH_INSTANTIATE_PARAMS* parameters) {
  return Call(__func__, [&] {
    Out(executable) = Instantiate(Handles<Graph>::Get(graph), Out(parameters).flags, parameters);
  });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return Call(__func__, [&] { LaunchGraph(executable, UseStream(SIM_STREAM(stream))); });
}

CUresult cuGraphUpload(CUgraphExec executable, CUstream stream) {
  return Call(__func__, [&] { UploadGraph(executable, UseStream(SIM_STREAM(stream))); });
}

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t size, CUstream stream) {
  return Call(__func__, [&] {
    Out(address) = AllocateInOrder(UseStream(SIM_STREAM(stream)), nullptr, size);
  });
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t size, CUmemoryPool pool,
                                 CUstream stream) {
  return Call(__func__, [&] {
    Require(pool != nullptr);
    Out(address) = AllocateInOrder(UseStream(SIM_STREAM(stream)), pool, size);
  });
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  return Call(__func__, [&] { FreeInOrder(UseStream(SIM_STREAM(stream)), address); });
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr address, cuuint32_t value,
                              unsigned flags) {
  return Call(__func__,
              [&] { SubmitValue(stream, CU_STREAM_MEM_OP_WRITE_VALUE_32, address, value, flags); });
}

CUresult cuStreamWriteValue64(CUstream stream, CUdeviceptr address, cuuint64_t value,
                              unsigned flags) {
  return Call(__func__,
              [&] { SubmitValue(stream, CU_STREAM_MEM_OP_WRITE_VALUE_64, address, value, flags); });
}

CUresult cuStreamWaitValue32(CUstream stream, CUdeviceptr address, cuuint32_t value,
                             unsigned flags) {
  return Call(__func__,
              [&] { SubmitValue(stream, CU_STREAM_MEM_OP_WAIT_VALUE_32, address, value, flags); });
}

CUresult cuStreamWaitValue64(CUstream stream, CUdeviceptr address, cuuint64_t value,
                             unsigned flags) {
  return Call(__func__,
              [&] { SubmitValue(stream, CU_STREAM_MEM_OP_WAIT_VALUE_64, address, value, flags); });
}

CUresult cuStreamBatchMemOp(CUstream stream, unsigned count, CUstreamBatchMemOpParams* steps,
                            unsigned flags) {
  return Call(__func__, [&] {
    Require(flags == 0 && count < 256);
    SubmitValues(stream, {steps, count});
  });
}

}  // extern "C"
}  // namespace gpuguard::sim
