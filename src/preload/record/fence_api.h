#pragma once

#include <cstdint>
#include <optional>

#include "model/call.h"

namespace gpuguard::preload {

// The driver's virtual memory, for GPUGUARD_CHECK=fence. None of these calls spoils a capture.
class FenceApi {
 public:
  // A handle to memory that has no address of its own. 0 stands for a failure.
  using Physical = uint64_t;
  struct Device {
    int number = -1;
    uint64_t granularity = 0;
    uint64_t total_bytes = 0;
    bool can_export = false;
    bool has_rdma = false;
  };

  // -1 if the thread has no context.
  virtual int CurrentDevice() const = 0;
  // Nothing if it has no virtual memory.
  virtual std::optional<Device> Describe(int device) const = 0;

  virtual Address Reserve(uint64_t bytes) const = 0;
  virtual void Unreserve(Address address, uint64_t bytes) const = 0;
  virtual Physical Create(const Device& device, uint64_t bytes) const = 0;
  virtual void Release(Physical physical) const = 0;
  virtual bool Map(Address address, uint64_t bytes, Physical physical) const = 0;
  virtual bool Unmap(Address address, uint64_t bytes) const = 0;
  virtual bool Grant(Address address, uint64_t bytes, int device) const = 0;

  // A file descriptor, or -1.
  virtual int Export(Physical physical) const = 0;
  virtual Physical Import(int descriptor) const = 0;

  // These two are the driver's plain ones, and return its status.
  virtual int Allocate(Address* out, uint64_t bytes) const = 0;
  virtual int Free(Address block) const = 0;
  virtual bool RunOnHost(Address stream, void (*function)(void*), void* data) const = 0;

 protected:
  ~FenceApi() = default;
};

}  // namespace gpuguard::preload
