#include "base/status.h"

#include <algorithm>

#include "base/text.h"

namespace gpuguard {
namespace {

using enum ErrorClass;

constexpr int kLaunchFailure = 719;

constexpr Error kErrors[] = {
    {kSuccess, "cudaSuccess", "hipSuccess", "no error"},
    {1, "cudaErrorInvalidValue", "hipErrorInvalidValue", "invalid argument"},
    {kOutOfMemory, "cudaErrorMemoryAllocation", "hipErrorOutOfMemory", "out of memory"},
    {kNotInitialised, "cudaErrorInitializationError", "hipErrorNotInitialized", "not initialised"},
    {kUnloading, "cudaErrorCudartUnloading", "hipErrorDeinitialized",
     "the runtime is shutting down"},
    {9, "cudaErrorInvalidConfiguration", "hipErrorInvalidConfiguration", "invalid launch shape"},
    {13, "cudaErrorInvalidSymbol", "hipErrorInvalidSymbol", "not a device variable"},
    {21, "cudaErrorInvalidMemcpyDirection", "hipErrorInvalidMemcpyDirection",
     "invalid copy direction"},
    {34, "cudaErrorStubLibrary", "", "the driver is a stub"},
    {35, "cudaErrorInsufficientDriver", "hipErrorInsufficientDriver", "no suitable driver"},
    {46, "cudaErrorDevicesUnavailable", "", "the GPU is busy or unavailable"},
    {98, "cudaErrorInvalidDeviceFunction", "hipErrorInvalidDeviceFunction", "no such kernel"},
    {100, "cudaErrorNoDevice", "hipErrorNoDevice", "no GPU"},
    {101, "cudaErrorInvalidDevice", "hipErrorInvalidDevice", "no such GPU"},
    {200, "cudaErrorInvalidKernelImage", "hipErrorInvalidImage", "invalid kernel image"},
    {201, "cudaErrorDeviceUninitialized", "hipErrorInvalidContext", "no valid context"},
    {209, "cudaErrorNoKernelImageForDevice", "hipErrorNoBinaryForGpu",
     "no kernel image for this GPU"},
    {214, "cudaErrorECCUncorrectable", "hipErrorECCNotCorrectable", "uncorrectable ECC error",
     kHardware},
    {217, "cudaErrorPeerAccessUnsupported", "hipErrorPeerAccessUnsupported",
     "these GPUs cannot be peers"},
    {218, "cudaErrorInvalidPtx", "hipErrorInvalidKernelFile", "the kernel did not compile"},
    {220, "cudaErrorNvlinkUncorrectable", "", "uncorrectable NVLink error", kHardware},
    {222, "cudaErrorUnsupportedPtxVersion", "", "the PTX is newer than the driver"},
    {226, "cudaErrorContained", "", "contained GPU error", kOutsideFault},
    {400, "cudaErrorInvalidResourceHandle", "hipErrorInvalidHandle", "invalid handle"},
    {401, "cudaErrorIllegalState", "hipErrorIllegalState", "not allowed in this state"},
    {500, "cudaErrorSymbolNotFound", "hipErrorNotFound", "no such name"},
    {kNotReady, "cudaErrorNotReady", "hipErrorNotReady", "not finished yet"},
    {700, "cudaErrorIllegalAddress", "hipErrorIllegalAddress", "illegal memory access",
     kKernelFault},
    {701, "cudaErrorLaunchOutOfResources", "hipErrorLaunchOutOfResources", "launch too large"},
    {702, "cudaErrorLaunchTimeout", "hipErrorLaunchTimeOut", "kernel timed out", kKernelFault},
    {704, "cudaErrorPeerAccessAlreadyEnabled", "hipErrorPeerAccessAlreadyEnabled",
     "peer access is already on"},
    {705, "cudaErrorPeerAccessNotEnabled", "hipErrorPeerAccessNotEnabled", "peer access is off"},
    {708, "cudaErrorSetOnActiveProcess", "hipErrorSetOnActiveProcess", "too late to set this"},
    {709, "cudaErrorContextIsDestroyed", "hipErrorContextIsDestroyed", "the context is gone"},
    {710, "cudaErrorAssert", "hipErrorAssert", "device-side assert", kKernelFault},
    {712, "cudaErrorHostMemoryAlreadyRegistered", "hipErrorHostMemoryAlreadyRegistered",
     "the memory is already pinned"},
    {713, "cudaErrorHostMemoryNotRegistered", "hipErrorHostMemoryNotRegistered",
     "the memory is not pinned"},
    {714, "cudaErrorHardwareStackError", "", "device stack error", kKernelFault},
    {715, "cudaErrorIllegalInstruction", "", "illegal instruction", kKernelFault},
    {716, "cudaErrorMisalignedAddress", "", "misaligned address", kKernelFault},
    {717, "cudaErrorInvalidAddressSpace", "", "wrong address space", kKernelFault},
    {718, "cudaErrorInvalidPc", "", "invalid program counter", kKernelFault},
    {kLaunchFailure, "cudaErrorLaunchFailure", "hipErrorLaunchFailure", "kernel failed",
     kKernelFault},
    {720, "cudaErrorCooperativeLaunchTooLarge", "hipErrorCooperativeLaunchTooLarge",
     "cooperative launch too large"},
    {721, "cudaErrorTensorMemoryLeak", "", "tensor memory left allocated", kKernelFault},
    {801, "cudaErrorNotSupported", "hipErrorNotSupported", "not supported"},
    {802, "cudaErrorSystemNotReady", "", "the system is not ready"},
    {803, "cudaErrorSystemDriverMismatch", "", "the driver's parts do not match"},
    {810, "cudaErrorMpsClientTerminated", "", "terminated by the MPS server", kOutsideFault},
    {900, "cudaErrorStreamCaptureUnsupported", "hipErrorStreamCaptureUnsupported",
     "not allowed during a capture"},
    {kCaptureInvalidated, "cudaErrorStreamCaptureInvalidated", "hipErrorStreamCaptureInvalidated",
     "the capture was spoiled"},
    {902, "cudaErrorStreamCaptureMerge", "hipErrorStreamCaptureMerge", "two captures would merge"},
    {kCaptureUnmatched, "cudaErrorStreamCaptureUnmatched", "hipErrorStreamCaptureUnmatched",
     "the capture began on another stream"},
    {904, "cudaErrorStreamCaptureUnjoined", "hipErrorStreamCaptureUnjoined",
     "a stream was not joined to the capture"},
    {905, "cudaErrorStreamCaptureIsolation", "hipErrorStreamCaptureIsolation",
     "a wait for work outside the capture"},
    {906, "cudaErrorStreamCaptureImplicit", "hipErrorStreamCaptureImplicit",
     "the default stream was used during a capture"},
    {907, "cudaErrorCapturedEvent", "hipErrorCapturedEvent", "the event belongs to a capture"},
    {kCaptureWrongThread, "cudaErrorStreamCaptureWrongThread", "hipErrorStreamCaptureWrongThread",
     "the capture began on another thread"},
    {910, "cudaErrorGraphExecUpdateFailure", "hipErrorGraphExecUpdateFailure",
     "the graph cannot be updated"},
    {911, "cudaErrorExternalDevice", "", "error in an external device", kOutsideFault},
    {999, "cudaErrorUnknown", "hipErrorUnknown", "unknown error", kUnexplained},
};

std::string_view NameOf(Vendor vendor, const Error& error) {
  return vendor == Vendor::kHip ? error.hip_name : error.cuda_name;
}

}  // namespace

std::span<const Error> KnownErrors() { return kErrors; }

const Error* FindError(Vendor vendor, int code) {
  const auto* error = std::ranges::find(kErrors, code, &Error::code);
  return error != std::end(kErrors) && !NameOf(vendor, *error).empty() ? error : nullptr;
}

std::string ErrorName(Vendor vendor, int code) {
  const Error* error = FindError(vendor, code);
  return error != nullptr ? std::string(NameOf(vendor, *error)) : Cat("error ", code);
}

bool IsOutOfService(int code) {
  constexpr int kCodes[] = {kNotInitialised, kUnloading, 34, 35, 100, 802, 803};
  return std::ranges::count(kCodes, code) != 0;
}

bool IsSticky(Vendor vendor, int code) {
  const Error* error = FindError(vendor, code);
  return error != nullptr && (error->type == kKernelFault || error->type == kOutsideFault);
}

bool IsFault(Vendor vendor, Op op, int code) {
  // HIP also returns this code for a refused launch, such as one above its launch bounds.
  const bool may_be_refusal = IsLaunch(op) || op == Op::kLastError || op == Op::kOther;
  if (vendor == Vendor::kHip && code == kLaunchFailure && may_be_refusal) return false;
  const Error* error = FindError(vendor, code);
  if (error != nullptr && error->type == kUnexplained) {
    // Other calls give it when the driver cannot start, and HIP's for much that it refuses.
    using enum Op;
    return op == kDeviceSync || op == kStreamSync || op == kEventSync || op == kStreamQuery ||
           op == kEventQuery || op == kGuardWait || (vendor == Vendor::kCuda && IsWork(op));
  }
  return error != nullptr && error->type != kHarmless;
}

}  // namespace gpuguard
