#pragma once

#include <atomic>
#include <cstring>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/loader.h"
#include "base/selector.h"
#include "log/details.h"
#include "log/heap.h"
#include "preload/record/kernel_names.h"

namespace gpuguard::preload {

// How a kernel has been launched so far. Not thread-safe.
class ShapeHistory {
 public:
  // Counts the launch, and gives the flags that say what is new about it.
  uint16_t Add(const log::Event& launch) {
    if (launches_ < kMostShapes * kLaunchesPerSteadyShape + 1) ++launches_;
    const bool as_before = std::memcmp(&launch.grid, &grid_, sizeof grid_) == 0 &&
                           std::memcmp(&launch.block, &block_, sizeof block_) == 0;
    return as_before && launches_ != 1 ? 0 : AddShape(launch);
  }

 private:
  // A kernel with more shapes than this has no habit to break.
  static constexpr size_t kMostShapes = 256;
  static constexpr uint64_t kLaunchesPerSteadyShape = 16;

  uint16_t AddShape(const log::Event& launch);

  uint64_t launches_ = 0;           // Until more would make no difference.
  std::array<uint32_t, 3> grid_{};  // Of the last one.
  std::array<uint32_t, 3> block_{};
  std::vector<uint64_t> shapes_;  // Sorted hashes.
};

// Remembers whether a selector's globs match a kernel's name, for as long as they stay the same.
class Match {
 public:
  bool Of(const Selector& selector, std::string_view mangled);

 private:
  std::atomic<uint64_t> known_ = 0;  // The globs' hash, with the answer in its lowest bit.
};

// All kernels of one name.
struct Kernel {
  log::Ref name = log::kNone;
  std::string_view mangled;
  Match chosen;             // By sync mode's selector.
  Match marked;             // By that of the markers.
  bool collective = false;  // It waits for peers, which this thread may have yet to launch.
  std::atomic<bool> exempt = false;
  ShapeHistory shapes;  // Under the session's lock.
};

struct Layout {
  log::Ref stored = log::kNone;
  std::vector<log::Parameter> parameters;  // Those that end within the limit.
  size_t bytes = 0;
};

// What a handle stands for; either may be unknown yet. Both live for ever.
struct KernelHandle {
  Kernel* kernel = nullptr;
  const Layout* layout = nullptr;
};

// The kernels that have been launched. Thread-safe.
class KernelTable {
 public:
  KernelTable(KernelNames& names, log::HeapWriter& heap) : names_(names), heap_(heap) {}

  // Changes when what Find has said may no longer hold. Reading arguments by another kernel's
  // layout could crash the host.
  uint64_t generation() const { return names_.generation() + UnloadCount() + contexts_ended_; }
  KernelHandle Find(Address handle);
  Kernel* Add(Address handle, const std::string& name);
  const Layout* SetLayout(Address handle, std::vector<log::Parameter> parameters);
  // A context may have ended, and its handles may come back for other kernels.
  void ForgetHandles() { ++contexts_ended_; }

 private:
  KernelNames& names_;
  log::HeapWriter& heap_;
  std::atomic<uint64_t> contexts_ended_ = 0;
  std::mutex mutex_;
  uint64_t generation_ = 0;
  std::unordered_map<Address, KernelHandle> by_handle_;
  std::unordered_map<std::string, Kernel> by_name_;
  std::unordered_map<std::string, Layout> layouts_;
};

}  // namespace gpuguard::preload
