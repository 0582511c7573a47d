#include "model/accounts.h"

#include <algorithm>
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

Accounts::Account& Accounts::AccountOf(const log::Allocation& block, log::Holding holding) {
  const int16_t device = holding == log::Holding::kPinned ? int16_t{-1} : block.device;
  AccountKey key{block.site, device, block.vendor, holding};
  if (const auto known = accounts_.find(key); known != accounts_.end()) return known->second;
  // Generated code brings new sites without end. Nothing refers to an account that holds nothing.
  if (accounts_.size() >= kMostAccounts && additions_until_sweep_-- == 0) {
    std::erase_if(accounts_, [](const auto& entry) {
      return entry.second.now.held.blocks == 0 && entry.second.slot == nullptr;
    });
    additions_until_sweep_ = accounts_.size() < kMostAccounts / 2 ? 0 : kMostAccounts / 16;
  }
  auto& site = std::get<log::Site>(key);
  if (accounts_.size() >= kMostAccounts) site = {log::kDropped, log::kNone};
  const auto [entry, fresh] = accounts_.try_emplace(key);
  Account& account = entry->second;
  if (!fresh) return account;

  const std::string library = LibraryOf(heap_.view(), site);
  account.now.site = site;
  account.now.library = library.empty() ? log::kDropped : heap_.AddText(library);
  account.now.device = device;
  account.now.flags = block.flags & log::kPythonInferred;
  account.now.vendor = block.vendor;
  account.now.holding = holding;
  if (log::PlaceOf(holding) != log::Place::kNowhere) {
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
  uint64_t& floor = account.slot->floors[std::max(tables_.header.stretches, 1U) - 1];
  floor = std::min(floor, account.now.held.bytes);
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

void Accounts::AddUntracked(uint64_t bytes) {
  ++tables_.header.untracked_blocks;
  tables_.header.untracked_bytes += bytes;
}

uint64_t Accounts::BytesOn(Vendor vendor, int device) const {
  const auto total =
      totals_.find({log::kNone, static_cast<int16_t>(device), vendor, log::Place::kGpu});
  return total != totals_.end() ? total->second.now.held.bytes : 0;
}

void Accounts::FindHolders(log::Oom& oom, log::Shortage& shortage) const {
  const auto competes = [&call = oom.call](Vendor vendor, log::Place place, int device) {
    if (vendor != call.vendor) return false;
    if (call.memory == log::Memory::kPinned) return place == log::Place::kHost;
    return (place == log::Place::kGpu || place == log::Place::kManaged) &&
           (call.device < 0 || device == call.device);
  };
  oom.held_bytes = oom.held_blocks = 0;
  oom.holders = {};
  // Both maps keep the entries of one site, or of one library, together.
  log::Holder holder;
  for (const auto& [key, account] : accounts_) {
    const log::Account& now = account.now;
    if (now.held.blocks == 0 || !competes(now.vendor, log::PlaceOf(now.holding), now.device)) {
      continue;
    }
    if (now.site != holder.site) Rank(oom.holders, std::exchange(holder, {}));
    holder = {holder.bytes + now.held.bytes, holder.blocks + now.held.blocks, now.site, now.flags};
    oom.held_bytes += now.held.bytes;
    oom.held_blocks += now.held.blocks;
    if (now.holding == log::Holding::kManaged) shortage.managed_bytes += now.held.bytes;
  }
  Rank(oom.holders, holder);

  log::Shortage::Share share;
  for (const auto& [key, total] : totals_) {
    const log::Total& now = total.now;
    if (now.library == log::kNone || !competes(now.vendor, now.place, now.device)) continue;
    if (now.library != share.library) Rank(shortage.libraries, std::exchange(share, {}));
    share = {share.bytes + now.held.bytes, now.library,
             static_cast<uint32_t>(share.blocks + now.held.blocks)};
  }
  Rank(shortage.libraries, share);
}

void Accounts::Store(size_t failure_slot, log::Shortage shortage) {
  log::Shortage& slot = tables_.shortages[failure_slot];
  const uint64_t sequence = std::exchange(shortage.sequence, 0);
  slot = shortage;
  log::Publish(slot.sequence, sequence);
}

}  // namespace gpuguard
