#pragma once

#include <array>
#include <functional>
#include <map>
#include <string_view>

#include "cli/selftest/child.h"
#include "cli/selftest/library.h"

namespace gpuguard::selftest {

struct Kernel {
  const char* symbol;
  std::string_view name;
};

inline constexpr Kernel kStore{"_Z14selftest_storePjj", "selftest_store"};
inline constexpr Kernel kCrash{"_Z14selftest_crashsPjjy", "selftest_crash"};
inline constexpr Kernel kTrap{"_Z13selftest_trapj", "selftest_trap"};
inline constexpr Kernel kHold{"_Z13selftest_holdPVjj", "selftest_hold"};

// Nothing maps this. AMD's driver keeps pages of its own in the first 64 KiB.
inline constexpr Address kBadAddress = 0x80000;

// The other arguments of kCrash.
inline constexpr int16_t kSmall = -3;
inline constexpr uint32_t kValue = 1000;
inline constexpr uint64_t kWide = uint64_t{5} << 32;

inline constexpr Address kLegacy = 0;

// Skips the check if the vendor's library is not installed.
Api LoadApi(Vendor vendor);

// A GPU with the kernels loaded, in a child process. Nothing is freed, since that would hang or
// fail after a fault.
class Gpu : public Api {
 public:
  struct Pinned {
    void* host;
    Address device;
  };

  explicit Gpu(const Job& job);

  Address context() const { return context_; }
  Address module() const { return module_; }
  // It does not wait for the legacy stream.
  Address stream() const { return stream_; }
  // One of a few words of the GPU's memory.
  Address word(size_t index = 0) const { return words_ + index * sizeof(uint32_t); }
  Address FunctionOf(const Kernel& kernel) const { return functions_.at(kernel.name); }
  // Skips the check on versions before these, which are as the vendors number them.
  void Need(int cuda_version, int hip_version, std::string_view reason) const;

  void NeedKernelQueries() const { Need(12040, 0, "that needs a driver for CUDA 12.4"); }

  Address NewStream(unsigned flags = kStreamNonBlocking) const;
  Address NewEvent() const;
  Address Allocate(size_t bytes) const;
  Pinned AllocatePinned(size_t bytes) const;
  // Pins the shared page as the preload pins its markers.
  Pinned PinSharedPage() const;

  template <class... Arguments>
  int TryLaunch(const Kernel& kernel, Address on, Arguments... arguments) const {
    std::array<void*, sizeof...(Arguments)> list = {&arguments...};
    return launch.Try(FunctionOf(kernel), 1, 1, 1, 1, 1, 1, 0, on, list.data(), nullptr);
  }
  void Store(Address on, Address to, uint32_t value) const;
  int TryCrash(Address to) const;

  // The first launch of a kernel may wait for the GPU, so this comes before anything is held up.
  void WarmUp() const;
  // Waits for the stream, and reads a word.
  uint32_t Read(Address from) const;
  void ExpectWord(Address from, uint32_t value) const;
  void ShowThatItWorks() const;

  // Asks until the answer is not "not ready".
  static int Poll(const std::function<int()>& query);
  // For a call that may already see the fault that is being provoked.
  void AllowFault(const char* function, int status) const;
  // For a wait that covers it. Before ROCm 7 such a wait does not return: the process is aborted.
  void ExpectFault(const char* function, int status) const;
  void AwaitFault() const { ExpectFault(sync_stream.name(), sync_stream.Try(stream_)); }

 private:
  Address context_ = 0;
  Address module_ = 0;
  Address stream_ = 0;
  Address words_ = 0;
  std::map<std::string_view, Address> functions_;
};

}  // namespace gpuguard::selftest
