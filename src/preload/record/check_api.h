#pragma once

#include <optional>
#include <span>

#include "model/call.h"

namespace gpuguard::preload {

// What GPUGUARD_CHECK asks of a vendor. No capture is spoiled, and the program's last error stays.
class CheckApi {
 public:
  struct Range {
    Address address = 0;
    uint64_t bytes = 0;
  };
  struct Fill {
    Range range;
    uint8_t value = 0;
  };
  struct Located {
    bool known = false;
    Range range;          // May be empty even so.
    Address context = 0;  // 0 where the memory belongs to none.
  };

  // Whether the vendor knows of memory at `address`. Nothing if it cannot be asked now.
  virtual std::optional<Located> Locate(Address address) const = 0;
  // Whether the device's kernels can use the host's ordinary memory.
  virtual std::optional<bool> ReadsHostMemory(int device) const = 0;

  // These two use a stream of their own, so they wait for none of the program's work.
  virtual bool FillNow(std::span<const Fill> fills) const = 0;
  // The ranges go to `out`, one after another. `context` is a handle that Gpu has given.
  virtual bool Read(Address context, std::span<const Range> ranges, char* out) const = 0;
  virtual bool FillInOrder(Address stream, std::span<const Fill> fills) const = 0;
  // A reset of the device has destroyed any stream that was kept for those.
  virtual void ForgetStream(int device) const = 0;

 protected:
  ~CheckApi() = default;
};

}  // namespace gpuguard::preload
