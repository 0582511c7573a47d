// The contract between a twin library and the device model that loads it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gpuguard::sim {

enum class Fault { kNone, kIllegalAddress, kMisalignedAddress, kAssert, kTrap };

struct Extent {
  unsigned x = 1;
  unsigned y = 1;
  unsigned z = 1;
};

// Any of these may end the kernel instead of returning.
class TwinHost {
 public:
  virtual void Access(uintptr_t address, size_t size) = 0;
  virtual void Barrier() = 0;
  virtual void Pause() = 0;
  virtual void Raise(Fault fault, uintptr_t address) = 0;
  // Access, for what is only read.
  virtual void Read(uintptr_t address, size_t size) = 0;
  // Keeps a failed assert's line, which the vendor's runtime prints later.
  virtual void Complain(const char* line) = 0;

 protected:
  ~TwinHost() = default;
};

struct TwinState {
  TwinHost* host = nullptr;
  Extent grid;
  Extent block;
  Extent block_index;
  Extent thread_index;
};

struct TwinParameter {
  size_t size;
  size_t alignment;
};

struct TwinEntry {
  const char* name;
  const TwinParameter* parameters;  // Up to one of size 0.
  void (*invoke)(const void* const* arguments);
};

// A twin exports one of these as `simgpu_twin`.
struct TwinTable {
  TwinState* (*state)();     // Of the calling thread.
  const TwinEntry* entries;  // Up to one with no name.
};

}  // namespace gpuguard::sim
