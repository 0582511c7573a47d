// What PyTorch's caching allocator tells its profiler, whether or not one is on. The allocator's
// lock is held, so the totals that come with a report are those just after it.

#include "hooks/pytorch/real.h"
#include "preload/engine/tensors.h"

namespace gpuguard::hooks {
namespace {

// A c10::Device is a byte for its type and one for its index. The whole register is passed on.
using TorchDevice = uint64_t;

bool IsGpu(TorchDevice device) {
  constexpr uint8_t kCudaType = 1;
  constexpr uint8_t kHipType = 6;
  const auto type = static_cast<uint8_t>(device);
  return type == kCudaType || type == kHipType;
}

int16_t IndexOf(TorchDevice device) { return static_cast<uint8_t>(device >> 8); }

}  // namespace

#define HOOK_ORIGIN()                                            \
  stacks::Origin {                                               \
    reinterpret_cast<uintptr_t>(__builtin_frame_address(0)),     \
        reinterpret_cast<uintptr_t>(__builtin_dwarf_cfa()),      \
        reinterpret_cast<uintptr_t>(__builtin_return_address(0)) \
  }

// A negative size is a free.
PYTORCH_HOOK(void, ReportMemoryUsage, "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE",
             (void* block, int64_t size, size_t allocated, size_t reserved, TorchDevice device)) {
  if (IsGpu(device)) {
    preload::OnTensor({.address = reinterpret_cast<Address>(block),
                       .bytes = static_cast<uint64_t>(size < 0 ? -size : size),
                       .allocated = allocated,
                       .device = IndexOf(device),
                       .freed = size < 0},
                      HOOK_ORIGIN());
  }
  if (const auto real = PYTORCH_REAL(ReportMemoryUsage)) {
    real(block, size, allocated, reserved, device);
  }
}

// PyTorch has emptied its cache and tried again, and is about to raise OutOfMemoryError.
PYTORCH_HOOK(void, ReportOutOfMemory, "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE",
             (int64_t size, size_t allocated, size_t reserved, TorchDevice device)) {
  if (IsGpu(device)) {
    preload::OnTensorRefused(static_cast<uint64_t>(size), IndexOf(device), HOOK_ORIGIN());
  }
  if (const auto real = PYTORCH_REAL(ReportOutOfMemory)) real(size, allocated, reserved, device);
}

}  // namespace gpuguard::hooks
