#include "diagnose/errors.h"

#include <algorithm>

#include "support/text.h"

namespace gpuguard::diagnose {
namespace {

using enum ErrorClass;

constexpr int kLaunchFailure = 719;

constexpr Error kErrors[] = {
    {kSuccess, "cudaSuccess", "hipSuccess", "no error"},
    {1, "cudaErrorInvalidValue", "hipErrorInvalidValue", "invalid argument"},
    {kOutOfMemory, "cudaErrorMemoryAllocation", "hipErrorOutOfMemory", "out of memory"},
    {3, "cudaErrorInitializationError", "hipErrorNotInitialized", "not initialised"},
    {4, "cudaErrorCudartUnloading", "hipErrorDeinitialized", "the runtime is shutting down"},
    {9, "cudaErrorInvalidConfiguration", "hipErrorInvalidConfiguration", "invalid launch shape"},
    {35, "cudaErrorInsufficientDriver", "hipErrorInsufficientDriver", "no suitable driver"},
    {100, "cudaErrorNoDevice", "hipErrorNoDevice", "no GPU"},
    {101, "cudaErrorInvalidDevice", "hipErrorInvalidDevice", "no such GPU"},
    {201, "cudaErrorDeviceUninitialized", "hipErrorInvalidContext", "no valid context"},
    {214, "cudaErrorECCUncorrectable", "hipErrorECCNotCorrectable", "uncorrectable ECC error",
     kHardware},
    {220, "cudaErrorNvlinkUncorrectable", "", "uncorrectable NVLink error", kHardware},
    {226, "cudaErrorContained", "", "contained GPU error", kOutsideFault},
    {400, "cudaErrorInvalidResourceHandle", "hipErrorInvalidHandle", "invalid handle"},
    {kNotReady, "cudaErrorNotReady", "hipErrorNotReady", "not finished yet"},
    {700, "cudaErrorIllegalAddress", "hipErrorIllegalAddress", "illegal memory access",
     kKernelFault},
    {701, "cudaErrorLaunchOutOfResources", "hipErrorLaunchOutOfResources", "launch too large"},
    {702, "cudaErrorLaunchTimeout", "hipErrorLaunchTimeOut", "kernel timed out", kKernelFault},
    {710, "cudaErrorAssert", "hipErrorAssert", "device-side assert", kKernelFault},
    {714, "cudaErrorHardwareStackError", "", "device stack error", kKernelFault},
    {715, "cudaErrorIllegalInstruction", "", "illegal instruction", kKernelFault},
    {716, "cudaErrorMisalignedAddress", "", "misaligned address", kKernelFault},
    {717, "cudaErrorInvalidAddressSpace", "", "wrong address space", kKernelFault},
    {718, "cudaErrorInvalidPc", "", "invalid program counter", kKernelFault},
    {kLaunchFailure, "cudaErrorLaunchFailure", "hipErrorLaunchFailure", "kernel failed",
     kKernelFault},
    {721, "cudaErrorTensorMemoryLeak", "", "tensor memory left allocated", kKernelFault},
    {801, "cudaErrorNotSupported", "hipErrorNotSupported", "not supported"},
    {810, "cudaErrorMpsClientTerminated", "", "terminated by the MPS server", kOutsideFault},
    {900, "cudaErrorStreamCaptureUnsupported", "hipErrorStreamCaptureUnsupported",
     "not allowed during a capture"},
    {901, "cudaErrorStreamCaptureInvalidated", "hipErrorStreamCaptureInvalidated",
     "the capture was spoiled"},
    {911, "cudaErrorExternalDevice", "", "error in an external device", kOutsideFault},
};

std::string_view NameOf(log::Vendor vendor, const Error& error) {
  return vendor == log::Vendor::kHip ? error.hip_name : error.cuda_name;
}

}  // namespace

std::span<const Error> KnownErrors() { return kErrors; }

const Error* FindError(log::Vendor vendor, int code) {
  const auto* error = std::ranges::find(kErrors, code, &Error::code);
  return error != std::end(kErrors) && !NameOf(vendor, *error).empty() ? error : nullptr;
}

std::string ErrorName(log::Vendor vendor, int code) {
  const Error* error = FindError(vendor, code);
  return error != nullptr ? std::string(NameOf(vendor, *error)) : Cat("error ", code);
}

bool IsSticky(log::Vendor vendor, int code) {
  const Error* error = FindError(vendor, code);
  return error != nullptr && (error->type == kKernelFault || error->type == kOutsideFault);
}

bool IsFault(log::Vendor vendor, log::Op op, int code) {
  // HIP also refuses a launch so, such as one above its launch bounds, and carries on.
  const bool may_be_refusal =
      log::IsLaunch(op) || op == log::Op::kLastError || op == log::Op::kOther;
  if (vendor == log::Vendor::kHip && code == kLaunchFailure && may_be_refusal) return false;
  const Error* error = FindError(vendor, code);
  return error != nullptr && error->type != kHarmless;
}

}  // namespace gpuguard::diagnose
