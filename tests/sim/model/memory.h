// The allocation table of all devices. Device memory is host memory at the same address.
// Every function is thread-safe.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace gpuguard::sim {

enum class MemoryKind {
  kDevice,
  kManaged,
  kPinned,
  // The front owns the pages of these kinds, and enters them with Adopt.
  kRegistered,
  kMapped,
  kImported,
  kVariable,
};

// A kernel may touch a block up to the next multiple of this, as hardware lets small overruns pass.
inline constexpr size_t kGranule = 512;

struct Block {
  uintptr_t base = 0;
  size_t size = 0;
  MemoryKind kind = MemoryKind::kDevice;
  int device = 0;
  uint32_t granted = 0;  // A bit for each device that was given access to this block alone.
  uint64_t id = 0;
  bool retired = false;

  bool on_host() const { return kind == MemoryKind::kPinned || kind == MemoryKind::kRegistered; }
  bool Holds(uintptr_t address, size_t bytes) const {
    return address >= base && address - base <= size && bytes <= size - (address - base);
  }
};

// Page-aligned; null when memory has run out. Only kDevice counts against the device's memory.
void* Allocate(MemoryKind kind, int device, size_t size);
// False if the block overlaps another.
bool Adopt(Block block);
// Undoes Allocate or Adopt. False unless a block starts at `base`.
bool Release(uintptr_t base);
// Refunds a kDevice block at once, though queued work may use it until Release.
void Retire(uintptr_t base);

// For device memory that has no address of its own. False when it has run out.
bool Charge(int device, size_t size);
void Refund(int device, size_t size);
uint64_t UsedBytes(int device);

std::optional<Block> FindBlock(uintptr_t address);
std::vector<Block> BlocksOf(int device);

void Grant(uintptr_t base, int device, bool allowed);
// Returns whether `device` could reach the memory of `peer` before.
bool SetPeerAccess(int device, int peer, bool allowed);

struct Range {
  uintptr_t begin = 0;
  uintptr_t end = 0;

  bool Holds(uintptr_t address, size_t bytes) const {
    return address >= begin && address < end && bytes <= end - address;
  }
};

// What a kernel on `device` may touch around `address`; empty if it may not touch that.
Range Reachable(int device, uintptr_t address);
// Changes whenever an earlier answer of Reachable may have become wrong.
uint64_t TableVersion();

}  // namespace gpuguard::sim
