// The numbers that we mirror, against the vendors' headers.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>

#include "base/status.h"
#include "base/text.h"
#include "tests/preload/abi/releases.h"

namespace gpuguard::test {
namespace {

// In the order of Table. Empty where we never use the constant with that API.
const std::map<std::string, std::array<std::string, 3>> kSpellings = {
    {"kHostToDevice", {"", "cudaMemcpyHostToDevice", "hipMemcpyHostToDevice"}},
    {"kDeviceToHost", {"", "cudaMemcpyDeviceToHost", "hipMemcpyDeviceToHost"}},
    {"kLocationDevice",
     {"CU_MEM_LOCATION_TYPE_DEVICE", "cudaMemLocationTypeDevice", "hipMemLocationTypeDevice"}},
    {"kLocationHost", {"CU_MEM_LOCATION_TYPE_HOST", "", ""}},
    {"kLocationHostNode", {"CU_MEM_LOCATION_TYPE_HOST_NUMA", "", ""}},
    {"kLocationNearestHostNode", {"CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT", "", ""}},
    {"kPointerDevice",
     {"CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL", "", "HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL"}},
    {"kArrayLayered", {"CUDA_ARRAY3D_LAYERED", "cudaArrayLayered", "hipArrayLayered"}},
    {"kArrayCubemap", {"CUDA_ARRAY3D_CUBEMAP", "cudaArrayCubemap", "hipArrayCubemap"}},
    {"kArraySparse", {"CUDA_ARRAY3D_SPARSE", "cudaArraySparse", ""}},
    {"kArrayDeferred", {"CUDA_ARRAY3D_DEFERRED_MAPPING", "cudaArrayDeferredMapping", ""}},
    {"kDeviceToDevice", {"", "cudaMemcpyDeviceToDevice", "hipMemcpyDeviceToDevice"}},
    {"kPointerContext", {"CU_POINTER_ATTRIBUTE_CONTEXT", "", ""}},
    {"kPointerMemoryType", {"CU_POINTER_ATTRIBUTE_MEMORY_TYPE", "", ""}},
    {"kPointerRangeStart", {"CU_POINTER_ATTRIBUTE_RANGE_START_ADDR", "", ""}},
    {"kPointerRangeSize", {"CU_POINTER_ATTRIBUTE_RANGE_SIZE", "", ""}},
    {"kPointerCanBeShared", {"CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE", "", ""}},
    {"kPointerPool", {"CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE", "", ""}},
    {"kPinnedAllocation", {"CU_MEM_ALLOCATION_TYPE_PINNED", "", ""}},
    {"kDescriptorHandle", {"CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR", "", ""}},
    {"kReadAndWrite", {"CU_MEM_ACCESS_FLAGS_PROT_READWRITE", "", ""}},
    {"kHasVirtualMemory", {"CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED", "", ""}},
    {"kHasDescriptorHandles",
     {"CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED", "", ""}},
    {"kHasRdmaToVirtualMemory",
     {"CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED", "", ""}},
    {"kErrorInvalidContext", {"CUDA_ERROR_INVALID_CONTEXT", "", ""}},
    {"kErrorMapFailed", {"CUDA_ERROR_MAP_FAILED", "", ""}},
    {"kPageableAccess", {"CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS", "", ""}},
    {"kHipPageableAccess", {"", "", "hipDeviceAttributePageableMemoryAccess"}},
    {"kStreamNonBlocking",
     {"CU_STREAM_NON_BLOCKING", "cudaStreamNonBlocking", "hipStreamNonBlocking"}},
    {"kEventRecordExternal",
     {"CU_EVENT_RECORD_EXTERNAL", "cudaEventRecordExternal", "hipEventRecordExternal"}},
    {"kByPointers", {"", "cudaMemcpyDefault", "hipMemcpyDefault"}},
    {"kEventInterprocess",
     {"CU_EVENT_INTERPROCESS", "cudaEventInterprocess", "hipEventInterprocess"}},
    {"kAttributeProgrammatic",
     {"CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION",
      "cudaLaunchAttributeProgrammaticStreamSerialization", ""}},
    {"kAttributeProgrammaticEvent",
     {"CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT", "cudaLaunchAttributeProgrammaticEvent", ""}},
    {"kAttributeCompletionEvent",
     {"CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT", "cudaLaunchAttributeLaunchCompletionEvent",
      ""}},
    {"kAnyOrderLaunch", {"", "", "hipExtAnyOrderLaunch"}},
    {"kInstantiateForDevice",
     {"CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH", "cudaGraphInstantiateFlagDeviceLaunch",
      "hipGraphInstantiateFlagDeviceLaunch"}},
    {"kDumpOnException", {"CU_COREDUMP_ENABLE_ON_EXCEPTION", "", ""}},
    {"kDumpFile", {"CU_COREDUMP_FILE", "", ""}},
    {"kDumpFlags", {"CU_COREDUMP_GENERATION_FLAGS", "", ""}},
    {"kFunctionSharedBytes", {"CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES", "", ""}},
    {"kLimitStackSize", {"CU_LIMIT_STACK_SIZE", "cudaLimitStackSize", ""}},
    {"kLimitDeviceSyncDepth",
     {"CU_LIMIT_DEV_RUNTIME_SYNC_DEPTH", "cudaLimitDevRuntimeSyncDepth", ""}},
    {"kLimitDeviceLaunches",
     {"CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT", "cudaLimitDevRuntimePendingLaunchCount", ""}},
    {"kSmCount", {"CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT", "", ""}},
    {"kBlocksPerSm", {"CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR", "", ""}},
    {"kThreadsPerSm", {"CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR", "", ""}},
    {"kSharedBytesPerSm", {"CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR", "", ""}},
    {"kMpsEnabled", {"CU_DEVICE_ATTRIBUTE_MPS_ENABLED", "", ""}},
    {"kEventRecordNode",
     {"CU_GRAPH_NODE_TYPE_EVENT_RECORD", "cudaGraphNodeTypeEventRecord",
      "hipGraphNodeTypeEventRecord"}},
    {"kCaptureModeRelaxed", {"CU_STREAM_CAPTURE_MODE_RELAXED", "", "hipStreamCaptureModeRelaxed"}},
    {"kCaptureStatusNone", {"CU_STREAM_CAPTURE_STATUS_NONE", "", "hipStreamCaptureStatusNone"}},
    {"kErrorNotInitialized",
     {"CUDA_ERROR_NOT_INITIALIZED", "cudaErrorInitializationError", "hipErrorNotInitialized"}},
    {"kErrorInvalidValue", {"CUDA_ERROR_INVALID_VALUE", "", ""}},
    {"kErrorAlreadyPinned",
     {"CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED", "", "hipErrorHostMemoryAlreadyRegistered"}},
    {"kErrorNotSupported", {"CUDA_ERROR_NOT_SUPPORTED", "", "hipErrorNotSupported"}},
    {"kPinPortable", {"CU_MEMHOSTREGISTER_PORTABLE", "", "hipHostRegisterPortable"}},
    {"kPinMapped", {"CU_MEMHOSTREGISTER_DEVICEMAP", "", "hipHostRegisterMapped"}},
    {"kKernelNode",
     {"CU_GRAPH_NODE_TYPE_KERNEL", "cudaGraphNodeTypeKernel", "hipGraphNodeTypeKernel"}},
    {"kCopyNode", {"CU_GRAPH_NODE_TYPE_MEMCPY", "", "hipGraphNodeTypeMemcpy"}},
    {"kMemsetNode", {"CU_GRAPH_NODE_TYPE_MEMSET", "", "hipGraphNodeTypeMemset"}},
    {"kChildNode", {"CU_GRAPH_NODE_TYPE_GRAPH", "cudaGraphNodeTypeGraph", "hipGraphNodeTypeGraph"}},
    {"kEmptyNode", {"CU_GRAPH_NODE_TYPE_EMPTY", "", "hipGraphNodeTypeEmpty"}},
    {"kAllocNode",
     {"CU_GRAPH_NODE_TYPE_MEM_ALLOC", "cudaGraphNodeTypeMemAlloc", "hipGraphNodeTypeMemAlloc"}},
    {"kFreeNode",
     {"CU_GRAPH_NODE_TYPE_MEM_FREE", "cudaGraphNodeTypeMemFree", "hipGraphNodeTypeMemFree"}},
    {"kBatchNode", {"CU_GRAPH_NODE_TYPE_BATCH_MEM_OP", "", ""}},
    {"kBufferPointerKey",
     {"CU_LAUNCH_PARAM_BUFFER_POINTER", "", "HIP_LAUNCH_PARAM_BUFFER_POINTER"}},
    {"kBufferSizeKey", {"CU_LAUNCH_PARAM_BUFFER_SIZE", "", "HIP_LAUNCH_PARAM_BUFFER_SIZE"}},
    {"kLegacyStream", {"CU_STREAM_LEGACY", "cudaStreamLegacy", "hipStreamLegacy"}},
    {"kPerThreadStream", {"CU_STREAM_PER_THREAD", "cudaStreamPerThread", "hipStreamPerThread"}},
};

const Constant* Find(const Release& release, const std::string& name) {
  for (const std::string& key : {name, kMacro + name}) {
    const auto found = release.headers.constants.find(key);
    if (found != release.headers.constants.end()) return &found->second;
  }
  return nullptr;
}

TEST(Constants, HaveTheVendorsValues) {
  std::vector<std::string> absent;
  size_t checked = 0;
  for (const auto& [name, ours] : StandIns().constants) {
    const bool mirrored = ours.file.ends_with("hooks/abi.h") ||
                          ours.file.ends_with("base/vendor_abi.h") ||
                          ours.file.ends_with("model/call.h");
    if (!mirrored || !ours.enumeration.empty()) continue;
    ASSERT_TRUE(kSpellings.contains(name)) << name << " is paired with no name of the vendors'";
    ++checked;
    for (const Release& release : Releases()) {
      const std::string& spelling = kSpellings.at(name)[static_cast<size_t>(release.table)];
      if (spelling.empty() || release.headers.constants.empty()) continue;
      if (const Constant* real = Find(release, spelling)) {
        const int shift = release.name == "HIP 5.2" && name.ends_with("Node") ? 1 : 0;
        EXPECT_EQ(ours.value + shift, real->value) << spelling << " in " << release.name;
      } else {
        absent.push_back(spelling + " in " + release.name);
      }
    }
  }
  EXPECT_EQ(checked, kSpellings.size());
  EXPECT_THAT(
      absent,
      testing::UnorderedElementsAre(
          "hipEventRecordExternal in HIP 5.2", "hipGraphNodeTypeMemAlloc in HIP 5.2",
          "hipGraphNodeTypeMemFree in HIP 5.2", "hipStreamLegacy in HIP 5.2",
          "hipGraphInstantiateFlagDeviceLaunch in HIP 5.2",
          "CU_DEVICE_ATTRIBUTE_MPS_ENABLED in cuda.h 11.8",
          "CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT in cuda.h 11.8",
          "cudaLaunchAttributeLaunchCompletionEvent in cudart 11.8",
          "CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH in cuda.h 11.8",
          "cudaGraphInstantiateFlagDeviceLaunch in cudart 11.8",
          "CU_COREDUMP_ENABLE_ON_EXCEPTION in cuda.h 11.8", "CU_COREDUMP_FILE in cuda.h 11.8",
          "CU_COREDUMP_GENERATION_FLAGS in cuda.h 11.8", "CU_MEM_LOCATION_TYPE_HOST in cuda.h 11.8",
          "CU_MEM_LOCATION_TYPE_HOST_NUMA in cuda.h 11.8",
          "CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT in cuda.h 11.8"));
}

// The status codes of a release that have this number.
std::vector<std::string> StatusNames(const Release& release, int code) {
  std::vector<std::string> names;
  for (const auto& [name, constant] : release.headers.constants) {
    const std::string& type = constant.enumeration;
    if (constant.value == code && (type == "cudaError" || type == "hipError_t"))
      names.push_back(name);
  }
  return names;
}

TEST(Errors, HaveTheVendorsNames) {
  for (const Error& error : KnownErrors()) {
    for (const Release& release : Releases()) {
      if (release.table == Table::kDriver) continue;
      const auto names = StatusNames(release, error.code);
      const bool newest = release.name == "cudart 13.5" || release.name == "HIP 7.1";
      const std::string ours(release.table == Table::kHip ? error.hip_name : error.cuda_name);
      // By name, since HIP has other meanings for some of these numbers.
      if (ours.empty()) {
        const std::string twin = Cat("hip", error.cuda_name.substr(4));
        EXPECT_EQ(Find(release, twin), nullptr) << twin << " in " << release.name;
        continue;
      }
      if (names.empty() && !newest) continue;
      EXPECT_THAT(names, testing::Contains(ours)) << error.code << " in " << release.name;
    }
  }
}

// NVIDIA's headers say of each sticky code that nothing can be done after it.
std::set<int64_t> StickyCodes(const Release& release, const std::string& enumeration) {
  std::set<int64_t> codes;
  for (const auto& [name, constant] : release.headers.constants) {
    if (constant.enumeration == enumeration &&
        ContainsAny(constant.comment, {"relaunch", "cannot be used anymore"})) {
      codes.insert(constant.value);
    }
  }
  return codes;
}

TEST(Errors, AreStickyWhereNvidiaSaysSo) {
  std::set<int64_t> ours;
  for (const Error& error : KnownErrors()) {
    if (IsSticky(Vendor::kCuda, error.code)) ours.insert(error.code);
  }
  EXPECT_THAT(ours, testing::ContainerEq(StickyCodes(ReleaseNamed("cudart 13.5"), "cudaError")));
  EXPECT_THAT(ours,
              testing::ContainerEq(StickyCodes(ReleaseNamed("cuda.h 13.5"), "cudaError_enum")));
}

TEST(Errors, ThatTheEngineActsOnHaveTheSameNumbersInTheDriver) {
  for (const Release& release : Releases()) {
    if (release.table != Table::kDriver || release.headers.constants.empty()) continue;
    const auto& constants = release.headers.constants;
    EXPECT_EQ(constants.at("CUDA_SUCCESS").value, kSuccess);
    EXPECT_EQ(constants.at("CUDA_ERROR_OUT_OF_MEMORY").value, kOutOfMemory);
    EXPECT_EQ(constants.at("CUDA_ERROR_NOT_READY").value, kNotReady);
  }
}

}  // namespace
}  // namespace gpuguard::test
