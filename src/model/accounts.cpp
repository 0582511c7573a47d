#include "model/accounts.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

#include "log/shared_memory.h"
#include "model/libraries.h"

namespace gpuguard {
namespace {

constexpr uint64_t kMostSlack = 256;
constexpr size_t kMostAccounts = size_t{1} << 15;

// Returns whether that is a new peak.
bool Raise(log::Balance& held, uint64_t bytes) {
  held.bytes += bytes;
  ++held.blocks;
  return std::exchange(held.peak, std::max(held.peak, held.bytes)) < held.bytes;
}

void Lessen(log::Balance& held, uint64_t bytes) {
  held.bytes -= bytes;
  --held.blocks;
}

void PublishBalance(const log::Account& now, log::Account& slot) {
  slot.held = now.held;
  slot.reclaimed_bytes = now.reclaimed_bytes;
  slot.reclaimed_blocks = now.reclaimed_blocks;
}

void LowerFloor(log::AccountRecord& record, const log::UsageHeader& header) {
  uint64_t& floor = record.floors[std::max(header.stretches, 1U) - 1];
  floor = std::min(floor, record.account.held.bytes);
}

// Keeps `top` in order, the largest first.
template <class Record, size_t Size>
void Rank(std::array<Record, Size>& top, Record record) {
  for (Record& other : top) {
    if (other.blocks == 0 || other.bytes < record.bytes) std::swap(other, record);
  }
}

}  // namespace

Accounts::Accounts(log::Writer& writer, uint64_t block_limit)
    : heap_(writer.heap()),
      section_(writer.header().sections[log::kUsage]),
      tables_(log::LayOutUsage(writer.Table<uint64_t>(log::kUsage), writer.ooms().size())) {
  tables_.header.block_limit = block_limit;
  set_tensors(log::Tensors::kNoneSeen);
}

void Accounts::Advance(const Steps& steps) {
  log::Moment& now = tables_.header.now;
  now.frees += steps.sum.frees;
  if (steps.sum.steps == 0) return;
  const uint64_t passed = steps.sum.ns - std::min(steps.sum.ns, now.ns);
  if (now.steps != 0) now.away_ns += passed - std::min(passed, steps.busy_ns);
  now.ns += passed;
  if (now.steps >= tables_.header.stretches * stretch_steps_) BeginStretch();
  now.steps += steps.sum.steps;
  now.launches += steps.sum.launches;
  now.copies += steps.sum.copies;
}

void Accounts::BeginStretch() {
  log::UsageHeader& header = tables_.header;
  if (header.stretches == log::kStretches) {
    log::Publish(header.merges, header.merges + 1);
    log::Fence();
    header.stretches /= 2;
    stretch_steps_ *= 2;
    slack_ = std::min(stretch_steps_ / 8, kMostSlack);
    for (size_t i = 0; i < header.stretches; ++i) header.starts[i] = header.starts[2 * i];
    for (log::AccountRecord& record : tables_.accounts.first(listed_.size())) {
      for (size_t i = 0; i < header.stretches; ++i) {
        record.floors[i] = std::min(record.floors[2 * i], record.floors[2 * i + 1]);
      }
    }
    log::Publish(header.merges, header.merges + 1);
  }
  header.starts[header.stretches] = header.now;
  for (log::AccountRecord& record : tables_.accounts.first(listed_.size())) {
    record.floors[header.stretches] = record.account.held.bytes;
  }
  log::Publish(header.stretches, header.stretches + 1);
}

Accounts::Total& Accounts::TotalOf(const log::Account& account, log::Ref library) {
  const log::Place place = log::PlaceOf(account.holding);
  const auto [entry, fresh] = totals_.try_emplace({library, account.device, account.vendor, place});
  Total& total = entry->second;
  if (!fresh) return total;
  total.now = {{}, 0, library, account.device, account.vendor, place};
  // Libraries leave room for the places themselves.
  if (listed_totals_ < tables_.totals.size() / (library == log::kNone ? 1 : 2)) {
    total.slot = &tables_.totals[listed_totals_++];
  } else {
    ++section_.dropped;
  }
  return total;
}

[[gnu::noinline]] Accounts::Account& Accounts::AccountOf(const log::Allocation& block,
                                                         log::Holding holding) {
  const int16_t device = holding == log::Holding::kPinned ? int16_t{-1} : block.device;
  AccountKey key{block.site, device, block.vendor, holding};
  if (const auto known = accounts_.find(key); known != accounts_.end()) return known->second;
  // Generated code brings new sites without end. Nothing refers to an account that holds nothing.
  if (accounts_.size() >= kMostAccounts && additions_until_sweep_-- == 0) {
    std::erase_if(accounts_, [](const auto& entry) {
      return entry.second.now.held.blocks == 0 && entry.second.slot == nullptr;
    });
    ++sweeps_;
    additions_until_sweep_ = accounts_.size() < kMostAccounts / 2 ? 0 : kMostAccounts / 16;
  }
  auto& site = std::get<log::Site>(key);
  if (accounts_.size() >= kMostAccounts) site = {log::kDropped, log::kNone};
  const auto [entry, fresh] = accounts_.try_emplace(key);
  Account& account = entry->second;
  if (!fresh) return account;

  account.now.site = site;
  account.now.library = tensor_library_;
  if (holding != log::Holding::kTensor) {
    const std::string library = LibraryOf(heap_.view(), site);
    account.now.library = library.empty() ? log::kDropped : heap_.AddText(library);
    account.holds_segments =
        log::PlaceOf(holding) == log::Place::kGpu && IsPyTorchAllocator(library);
    if (account.holds_segments) tensor_library_ = account.now.library;
  }
  account.now.device = device;
  account.now.flags = block.flags & log::kPythonInferred;
  account.now.vendor = block.vendor;
  account.now.holding = holding;
  if (holding == log::Holding::kTensor) {
    account.totals[0] = &TotalOf(account.now, log::kNone);
  } else if (log::PlaceOf(holding) != log::Place::kNowhere) {
    account.totals = {&TotalOf(account.now, log::kNone),
                      &TotalOf(account.now, account.now.library)};
  }
  return account;
}

// In a full table, a site takes the place of one that holds much less. Only a few slots are tried,
// so that every call costs the same.
void Accounts::FindSlot(Account& account) {
  size_t index = listed_.size();
  if (index < tables_.accounts.size()) {
    listed_.push_back(&account);
  } else {
    index = next_listed_;
    for (int tries = 0; tries < 8; ++tries) {
      next_listed_ = (next_listed_ + 1) % listed_.size();
      if (listed_[next_listed_]->now.held.bytes < listed_[index]->now.held.bytes) {
        index = next_listed_;
      }
    }
    ++section_.dropped;
    if (listed_[index]->now.held.bytes > account.now.held.bytes / 2) return;
    std::exchange(listed_[index], &account)->slot = nullptr;
  }
  account.slot = &tables_.accounts[index];
  log::Publish(account.slot->account.holding, log::Holding::kNone);
  log::Fence();
  log::Account hidden = account.now;
  hidden.holding = log::Holding::kNone;
  *account.slot = {hidden, {}};
  log::Publish(account.slot->account.holding, account.now.holding);
}

void Accounts::Publish(Account& account) {
  for (const Total* total : account.totals) {
    if (total != nullptr && total->slot != nullptr) *total->slot = total->now;
  }
  if (account.slot == nullptr) return;
  account.slot->account = account.now;
  LowerFloor(*account.slot, tables_.header);
}

Accounts::Account& Accounts::Add(const log::Allocation& block, log::Holding holding) {
  Account& account = AccountOf(block, holding);
  Raise(account.now.held, block.bytes);
  account.now.reclaimed_bytes = account.now.reclaimed_blocks = 0;
  account.now.last_allocation = tables_.header.now;
  for (Total* total : account.totals) {
    if (total != nullptr && Raise(total->now.held, block.bytes)) {
      total->now.peak_ns = tables_.header.now.ns;
    }
  }
  if (account.slot == nullptr) FindSlot(account);
  Publish(account);
  return account;
}

void Accounts::Remove(Account& account, uint64_t bytes, bool reclaimed) {
  Lessen(account.now.held, bytes);
  if (reclaimed) {
    account.now.reclaimed_bytes += bytes;
    ++account.now.reclaimed_blocks;
  }
  for (Total* total : account.totals) {
    if (total != nullptr) Lessen(total->now.held, bytes);
  }
  Publish(account);
}

void Accounts::AddTensor(Account& account, uint64_t bytes, LayerOf layer) {
  log::Account& now = account.now;
  Raise(now.held, bytes);
  now.reclaimed_bytes = now.reclaimed_blocks = 0;
  Total& total = *account.totals[0];
  if (Raise(total.now.held, bytes)) total.now.peak_ns = tables_.header.now.ns;
  if (now.held.blocks > account.most_blocks || account.slot == nullptr) [[unlikely]] {
    if (now.held.blocks > account.most_blocks) NoteMostTensors(account, layer);
    if (account.slot == nullptr) FindSlot(account);
    return Publish(account);
  }
  if (total.slot != nullptr) *total.slot = total.now;
  PublishBalance(now, account.slot->account);
}

// One pass through a model piles up tensors from one stack too, but meets each layer only once. The
// mark moves on ever more seldom, and so comes to rest on a layer that recurs.
void Accounts::NoteMostTensors(Account& account, LayerOf layer) {
  log::Account& now = account.now;
  account.most_blocks = now.held.blocks;
  now.last_allocation = tables_.header.now;
  const uint64_t running = layer != nullptr ? layer() : 0;
  if (running == account.marked_layer && now.rounds != UINT16_MAX) ++now.rounds;
  if (std::has_single_bit(account.most_blocks)) account.marked_layer = running;
}

void Accounts::RemoveTensor(Account& account, uint64_t bytes) {
  log::Account& now = account.now;
  Lessen(now.held, bytes);
  now.reclaimed_bytes += bytes;
  ++now.reclaimed_blocks;
  Total& total = *account.totals[0];
  Lessen(total.now.held, bytes);
  if (total.slot != nullptr) total.slot->held = total.now.held;
  if (account.slot == nullptr) return;
  PublishBalance(now, account.slot->account);
  LowerFloor(*account.slot, tables_.header);
}

log::TensorCache Accounts::CacheOn(Vendor vendor, int device) const {
  const auto held = [&](log::Ref library, log::Place place) {
    const auto total = totals_.find({library, static_cast<int16_t>(device), vendor, place});
    return total != totals_.end() ? total->second.now.held : log::Balance();
  };
  const log::Balance tensors = held(log::kNone, log::Place::kTensors);
  return {held(tensor_library_, log::Place::kGpu).bytes, tensors.bytes, tensors.blocks};
}

void Accounts::AddUntracked(uint64_t bytes) {
  ++tables_.header.untracked_blocks;
  tables_.header.untracked_bytes += bytes;
}

uint64_t Accounts::BytesOn(Vendor vendor, int device) const {
  const auto total =
      totals_.find({log::kNone, static_cast<int16_t>(device), vendor, log::Place::kGpu});
  return total != totals_.end() ? total->second.now.held.bytes : 0;
}

std::vector<log::Holder> Accounts::FindHolders(log::Oom& oom, log::Shortage& shortage) const {
  const auto competes = [&call = oom.call](Vendor vendor, log::Place place, int device) {
    if (vendor != call.vendor) return false;
    if (call.memory == log::Memory::kPinned) return place == log::Place::kHost;
    return (place == log::Place::kGpu || place == log::Place::kManaged) &&
           (call.device < 0 || device == call.device);
  };
  oom.held_bytes = oom.held_blocks = 0;
  // Both maps keep the entries of one site, or of one library, together.
  std::vector<log::Holder> holders;
  for (const auto& [key, account] : accounts_) {
    const log::Account& now = account.now;
    const bool tensors = now.holding == log::Holding::kTensor;
    const log::Place place = tensors ? log::Place::kGpu : log::PlaceOf(now.holding);
    if (now.held.blocks == 0 || !competes(now.vendor, place, now.device)) continue;
    if (!tensors) {
      oom.held_bytes += now.held.bytes;
      oom.held_blocks += now.held.blocks;
    }
    if (now.holding == log::Holding::kManaged) shortage.managed_bytes += now.held.bytes;
    if (account.holds_segments && tensors_ == log::Tensors::kFollowed) continue;
    if (holders.empty() || holders.back().site != now.site) {
      holders.push_back({.site = now.site, .flags = now.flags, .tensors = tensors});
    }
    holders.back().bytes += now.held.bytes;
    holders.back().blocks += now.held.blocks;
  }
  std::ranges::stable_sort(holders, std::greater{}, &log::Holder::bytes);
  oom.holders = {};
  std::copy_n(holders.begin(), std::min(holders.size(), oom.holders.size()), oom.holders.begin());

  log::Shortage::Share share;
  for (const auto& [key, total] : totals_) {
    const log::Total& now = total.now;
    if (now.library == log::kNone || !competes(now.vendor, now.place, now.device)) continue;
    if (now.library != share.library) Rank(shortage.libraries, std::exchange(share, {}));
    share = {share.bytes + now.held.bytes, now.library,
             static_cast<uint32_t>(share.blocks + now.held.blocks)};
  }
  Rank(shortage.libraries, share);
  return holders;
}

void Accounts::Store(size_t failure_slot, log::Shortage shortage) {
  log::Shortage& slot = tables_.shortages[failure_slot];
  const uint64_t sequence = std::exchange(shortage.sequence, 0);
  slot = shortage;
  log::Publish(slot.sequence, sequence);
}

}  // namespace gpuguard
