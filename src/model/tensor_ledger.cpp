#include "model/tensor_ledger.h"

#include <algorithm>
#include <utility>

#include "model/tensor_cache.h"

namespace gpuguard {

[[gnu::flatten]] TensorLedger::Result TensorLedger::Record(const TensorChange& change,
                                                           const Setting& setting,
                                                           log::Allocation& block) {
  if (accounts_.tensors() == log::Tensors::kGivenUp || change.address == 0) return Result::kIgnored;
  uint64_t& allocated = devices_.at(change.device).allocated;
  allocated += change.freed ? -change.bytes : change.bytes;
  if (allocated != change.allocated) return GiveUp(Result::kDisagrees);
  return change.freed ? Remove(change, setting, block) : Add(change, setting, block);
}

TensorLedger::Result TensorLedger::Add(const TensorChange& change, const Setting& setting,
                                       log::Allocation& block) {
  std::optional<Vendor>& vendor = devices_[change.device].vendor;
  if (!vendor) [[unlikely]] {
    const log::Allocation* segment = ledger_.Containing(change.address);
    if (segment == nullptr || segment->device != change.device) return GiveUp(Result::kDisagrees);
    vendor = segment->vendor;
    accounts_.set_tensors(log::Tensors::kFollowed);
  }
  if (tensors_.Find(change.address) != nullptr) return GiveUp(Result::kDisagrees);
  if (tensors_.size() == ledger_.limit()) return GiveUp(Result::kTooMany);
  if ((setting.flags & log::kCaptured) != 0) ledger_.MarkAsGraphPool(change.address, change.bytes);

  // A tensor is no event. It counts as made, or freed, by the next call.
  block = {.address = change.address,
           .bytes = change.bytes,
           .sequence = writer_.newest_call() + 1,
           .site = setting.site,
           .device = change.device,
           .flags = setting.flags,
           .memory = log::Memory::kTensor,
           .vendor = *vendor};
  Accounts::Account& account = AccountOf(block);
  accounts_.AddTensor(account, change.bytes, setting.layer);
  // The driver's blocks must still find room.
  AllocationTable& table = ledger_.table();
  tensors_.Add({block, &account, table.Add(block, table.capacity() / 4)});
  if (by_address_) (*by_address_)[block.address] = block;
  return Result::kFollowed;
}

TensorLedger::Result TensorLedger::Remove(const TensorChange& change, const Setting& setting,
                                          log::Allocation& block) {
  Tensor* tensor = tensors_.Find(change.address);
  if (tensor == nullptr || tensor->record.bytes != change.bytes) return GiveUp(Result::kDisagrees);
  block = tensor->record;
  history_.AddTensor({block, writer_.newest_call() + 1, setting.site, log::kNone,
                      static_cast<uint16_t>(setting.flags & log::kPythonInferred)});
  accounts_.RemoveTensor(*tensor->account, change.bytes);
  ledger_.table().Remove(tensor->slot);
  tensors_.Erase(*tensor);
  if (by_address_) by_address_->erase(change.address);
  return Result::kFollowed;
}

Accounts::Account& TensorLedger::AccountOf(const log::Allocation& tensor) {
  // A tensor has only one of the two stacks.
  const log::Ref stack = std::max(tensor.site.python, tensor.site.native);
  const uint64_t key = uint64_t{stack} << 16 | (tensor.device + 1U);
  if (sweeps_ == accounts_.sweeps()) {
    if (Accounts::Account* const* known = by_site_.Find(key)) return **known;
  }
  Accounts::Account& account = accounts_.AccountOf(tensor, log::Holding::kTensor);
  if (std::exchange(sweeps_, accounts_.sweeps()) != accounts_.sweeps()) by_site_.Clear();
  return *by_site_.Add(key, &account);
}

[[gnu::noinline]] TensorLedger::Result TensorLedger::GiveUp(Result why) {
  accounts_.set_tensors(log::Tensors::kGivenUp);
  tensors_.ForEach([this](const Tensor& tensor) {
    accounts_.RemoveTensor(*tensor.account, tensor.record.bytes);
    ledger_.table().Remove(tensor.slot);
  });
  by_address_.emplace();
  return why;
}

const log::Allocation* TensorLedger::Containing(Address address) {
  if (!by_address_) {
    by_address_.emplace();
    tensors_.ForEach(
        [this](const Tensor& one) { (*by_address_)[one.record.address] = one.record; });
  }
  const auto after = by_address_->upper_bound(address);
  if (after == by_address_->begin()) return nullptr;
  const log::Allocation& tensor = std::prev(after)->second;
  return address - tensor.address < tensor.bytes ? &tensor : nullptr;
}

std::optional<Vendor> TensorLedger::VendorOf(int device) const {
  return device >= 0 && device < std::ssize(devices_) ? devices_[device].vendor : std::nullopt;
}

void TensorLedger::StoreShortage(size_t failure_slot, const log::Oom& oom, uint64_t requested,
                                 std::span<const log::Holder> holders) {
  const auto shortages = writer_.Table<log::TensorShortage>(log::kTensorShortages);
  const log::Event& call = oom.call;
  const bool has_cache =
      following() && call.memory != log::Memory::kPinned && VendorOf(call.device) == call.vendor;
  if (failure_slot >= shortages.size() || (!has_cache && requested == 0)) return;
  log::TensorShortage shortage{
      .requested = requested, .launches = log::Acquire(writer_.header().launches), .cache = {}};
  if (has_cache) {
    shortage.cache = accounts_.CacheOn(call.vendor, call.device);
    MeasureFragmentation(shortage.cache, call.vendor, call.device, ledger_.table().records(),
                         writer_.heap().view());
    // A failure that a retry recovers gives its slot to the next, and so its list.
    const auto ring = writer_.Table<log::ListedHolder>(log::kHolders);
    uint64_t& end = writer_.header().sections[log::kHolders].used;
    if (std::exchange(newest_failure_, failure_slot) != failure_slot) newest_list_ = end;
    shortage.holders = std::min(holders.size(), ring.size() / 2);
    for (size_t i = 0; i < shortage.holders; ++i) {
      ring[(newest_list_ + i) % ring.size()] = {call.sequence, holders[i]};
    }
    end = newest_list_ + shortage.holders;
  }
  shortages[failure_slot] = shortage;
  log::Publish(shortages[failure_slot].sequence, call.sequence);
}

}  // namespace gpuguard
