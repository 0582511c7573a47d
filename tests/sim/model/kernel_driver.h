// NVIDIA's kernel driver, as far as libcuda asks it about a fault.
#pragma once

#include <cstdint>
#include <optional>

namespace gpuguard::sim {

// The requests and their sizes, from ctrl83dedebug.h in open-gpu-kernel-modules.
inline constexpr unsigned long kRmControl = 0xc020462a;  // NOLINT(google-runtime-int)
inline constexpr uint32_t kReadSmErrors = 0x83de030c;
inline constexpr uint32_t kSmErrorsBytes = 4824;
inline constexpr uint32_t kReadMmuFaults = 0x83de0328;
inline constexpr uint32_t kMmuFaultsBytes = 72;

struct RmControl {
  uint32_t client;
  uint32_t object;
  uint32_t command;
  uint32_t flags;
  void* parameters;
  uint32_t size;
  uint32_t status;
};

struct ErrorState {
  uint32_t warp_error = 0;
  uint64_t warp_address = 0;
  uint64_t pc = 0;
  std::optional<uint64_t> page;
  uint32_t access = 0;
};

// Returns the object that can be asked about it.
uint32_t RecordErrorState(const ErrorState& state);

// Stands in for ioctl on /dev/nvidiactl.
int KernelDriverIoctl(int device, unsigned long request, ...);  // NOLINT(google-runtime-int)

}  // namespace gpuguard::sim
