#pragma once

#include <span>

#include "model/call.h"

namespace gpuguard::preload {

// Has the GPU write to host memory. No capture is spoiled, and the program's last error stays.
class MarkerApi {
 public:
  struct Pinned {
    Address address = 0;  // As the GPU sees it; 0 on failure.
    bool already = false;
    int status = 0;
  };

  virtual Pinned Pin(std::span<char> memory) const = 0;
  // Returns the status, which is kCapturing if the write would have gone into a graph.
  virtual int Write(Address stream, Address to, uint32_t value) const = 0;

  static constexpr int kCapturing = -1;

 protected:
  ~MarkerApi() = default;
};

}  // namespace gpuguard::preload
