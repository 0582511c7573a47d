#pragma once

#include <atomic>
#include <cstring>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/loader.h"
#include "base/selector.h"
#include "base/spin_lock.h"
#include "log/details.h"
#include "log/heap.h"
#include "preload/record/kernel_names.h"

namespace gpuguard::preload {

// How a kernel has been launched so far. No thread waits here, so of two launches at one moment,
// one may go uncounted.
class ShapeHistory {
 public:
  // Counts the launch, and gives the flags that say what is new about it.
  uint16_t Add(const log::Event& launch) {
    constexpr auto kRelaxed = std::memory_order_relaxed;
    const uint64_t before = launches_.load(kRelaxed);
    if (before < kMostShapes * kLaunchesPerSteadyShape) launches_.store(before + 1, kRelaxed);
    std::array<uint64_t, 3> words;
    std::memcpy(words.data(), reinterpret_cast<const char*>(&launch) + offsetof(log::Event, grid),
                sizeof words);
    const uint64_t shape =
        (words[0] * 0x9e3779b97f4a7c15 + words[1] * 0xd1b54a32d192ed03 + words[2]) * 2 + 1;
    return shape == last_.load(kRelaxed) ? 0 : AddShape(shape, before);
  }

 private:
  // A kernel with more shapes than this has no usual one.
  static constexpr size_t kMostShapes = 256;
  static constexpr uint64_t kLaunchesPerSteadyShape = 16;

  uint16_t AddShape(uint64_t shape, uint64_t before);

  std::atomic<uint64_t> launches_ = 0;  // Until more would make no difference.
  std::atomic<uint64_t> last_ = 0;
  SpinLock lock_;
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
  std::string mangled;
  Match chosen;             // By sync mode's selector.
  Match marked;             // By that of the markers.
  bool collective = false;  // It waits for peers, which this thread may have yet to launch.
  std::atomic<bool> exempt = false;
  ShapeHistory shapes;
  uint64_t looked_up_at = 0;  // Under the table's lock.
};

struct Layout {
  log::Ref stored = log::kNone;
  std::optional<log::HeapPin> pin;
  std::vector<log::Parameter> parameters;  // Those that end within the limit.
  size_t bytes = 0;
};

// What a handle stands for; either may be unknown yet. A layout lives for ever.
struct KernelHandle {
  std::shared_ptr<Kernel> kernel;
  log::Ref name = log::kNone;
  const Layout* layout = nullptr;
};

// The kernels that have been launched. Thread-safe.
class KernelTable {
 public:
  KernelTable(KernelNames& names, log::HeapWriter& heap) : names_(names), heap_(heap) {}

  // Changes when what Find has said may no longer hold. Reading arguments by another kernel's
  // layout could crash the host.
  uint64_t generation() const { return HandleGeneration() + heap_.collections(); }
  KernelHandle Find(Address handle);
  KernelHandle Add(Address handle, const std::string& name);
  const Layout* SetLayout(Address handle, std::vector<log::Parameter> parameters);
  // A context may have ended, and its handles may come back for other kernels.
  void ForgetHandles() { ++contexts_ended_; }

 private:
  // So many kernels keep their history when their handles are gone.
  static constexpr size_t kKept = 4096;

  uint64_t HandleGeneration() const {
    return names_.generation() + UnloadCount() + contexts_ended_;
  }
  void DropUnused();

  KernelNames& names_;
  log::HeapWriter& heap_;
  std::atomic<uint64_t> contexts_ended_ = 0;
  std::mutex mutex_;
  uint64_t generation_ = 0;
  std::unordered_map<Address, KernelHandle> by_handle_;
  std::unordered_map<std::string_view, std::shared_ptr<Kernel>> by_name_;
  uint64_t look_ups_ = 0;
  size_t sweep_at_ = kKept;
  std::unordered_map<std::string, Layout> layouts_;
};

}  // namespace gpuguard::preload
