#pragma once

#include <array>
#include <map>
#include <optional>

#include "base/thread_cache.h"
#include "log/tensors.h"
#include "model/ledger.h"

namespace gpuguard {

// One block that PyTorch's allocator has dealt out of its segments, or taken back.
struct TensorChange {
  Address address = 0;
  uint64_t bytes = 0;
  uint64_t allocated = 0;  // PyTorch's own sum for that GPU, afterwards.
  int16_t device = -1;
  bool freed = false;
};

// The live tensors, inside the ledger's blocks. Every change is held against PyTorch's own sum, and
// at the first that differs all of them are given up for good. Not thread-safe.
class TensorLedger {
 public:
  // Where and when a change is made.
  struct Setting {
    log::Site site;
    uint16_t flags = 0;  // log::kPythonInferred, and log::kCaptured during a capture.
    Accounts::LayerOf layer = nullptr;
  };
  enum class Result : uint8_t { kFollowed, kIgnored, kDisagrees, kTooMany };

  TensorLedger(log::Writer& writer, Ledger& ledger, FreedBlocks& history)
      : writer_(writer), ledger_(ledger), accounts_(ledger.accounts()), history_(history) {}

  bool following() const { return accounts_.tensors() == log::Tensors::kFollowed; }
  // If it is followed, `block` is set to the tensor.
  Result Record(const TensorChange& change, const Setting& setting, log::Allocation& block);
  // The live tensor that `address` lies in, or null. It is valid until the next change.
  const log::Allocation* Containing(Address address);
  // For speed, ahead of a change. It needs no lock.
  void Expect(Address address) const { tensors_.Expect(address); }

  // That of the GPU's tensors, if it has had any.
  std::optional<Vendor> VendorOf(int device) const;
  // Stores how the cache stands, and `holders`, for the failure in that slot. `requested` is as in
  // log::TensorShortage.
  void StoreShortage(size_t failure_slot, const log::Oom& oom, uint64_t requested,
                     std::span<const log::Holder> holders);

 private:
  struct alignas(64) Tensor {
    log::Allocation record;
    Accounts::Account* account = nullptr;
    uint32_t slot = AllocationTable::kNoSlot;
  };
  struct Device {
    uint64_t allocated = 0;
    std::optional<Vendor> vendor;
  };

  Result Add(const TensorChange& change, const Setting& setting, log::Allocation& block);
  Result Remove(const TensorChange& change, const Setting& setting, log::Allocation& block);
  Accounts::Account& AccountOf(const log::Allocation& tensor);
  Result GiveUp(Result why);

  log::Writer& writer_;
  Ledger& ledger_;
  Accounts& accounts_;
  FreedBlocks& history_;
  BlockTable<Tensor> tensors_;
  ThreadCache<Accounts::Account*> by_site_;
  uint64_t sweeps_ = 0;
  std::optional<std::map<Address, log::Allocation>> by_address_;  // From the first Containing on.
  // Where the newest list of holders begins, and whose it is.
  uint64_t newest_list_ = 0;
  size_t newest_failure_ = SIZE_MAX;
  std::array<Device, 256> devices_{};
};

}  // namespace gpuguard
