#include "hooks/cuda/mps.h"

#include <unistd.h>

#include <cstdlib>

#include "hooks/own_calls.h"

namespace gpuguard::hooks {

bool IsUnderMps(const void* anchor, int device) {
  constexpr int kFirstToTell = 12030;
  int (*get_version)(int*) = nullptr;
  int (*get_attribute)(int*, int, int) = nullptr;
  const OwnCalls call(Vendor::kCuda, anchor);
  call.Bind("DriverGetVersion", get_version);
  call.Bind("DeviceGetAttribute", get_attribute);
  int version = 0;
  int enabled = 0;
  const bool too_old = call(get_version, &version) == kSuccess && version < kFirstToTell;
  if (!too_old && call(get_attribute, &enabled, kMpsEnabled, device) == kSuccess) {
    return enabled != 0;
  }
  // An older driver is a client if it finds the daemon's pipe.
  const char* folder = getenv("CUDA_MPS_PIPE_DIRECTORY");
  return access(Cat(folder != nullptr ? folder : "/tmp/nvidia-mps", "/control").c_str(), F_OK) == 0;
}

}  // namespace gpuguard::hooks
