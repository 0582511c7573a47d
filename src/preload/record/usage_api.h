#pragma once

#include <cstdint>
#include <optional>

#include "model/call.h"

namespace gpuguard::preload {

struct DeviceMemory {
  uint64_t free_bytes = 0;
  uint64_t total_bytes = 0;
};

// What the ledger asks of a vendor. The first three leave the program's last error as it was.
class UsageApi {
 public:
  // Of a block that was just allocated; 0 and -1 if the vendor does not say.
  virtual uint64_t SizeOf(Address block) const = 0;
  virtual int DeviceOf(Address block) const = 0;
  // Whether the device's primary context has ended, after a release of it.
  virtual bool PrimaryContextIsGone(int device) const = 0;
  // Of the current device, just after `failed` has run out of memory.
  virtual std::optional<DeviceMemory> MemoryAfter(const Call& failed, bool& wiped_error) const = 0;

 protected:
  ~UsageApi() = default;
};

}  // namespace gpuguard::preload
