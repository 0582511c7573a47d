#include "log/usage.h"

#include <sched.h>

#include <algorithm>
#include <new>

#include "log/shared_memory.h"

namespace gpuguard::log {
namespace {

// Cuts `count` records off the front of `words`.
template <class Record, class Word>
std::span<Record> Take(std::span<Word>& words, size_t count) {
  constexpr size_t kWords = sizeof(Record) / sizeof(Word);
  if (count > words.size() / kWords) throw ReadError("the log is damaged: its ledger is too large");
  const std::span records(reinterpret_cast<Record*>(words.data()), count);
  words = words.subspan(count * kWords);
  return records;
}

Usage CopyOut(const UsageHeader& header, std::span<const uint64_t> words) {
  Usage usage{header, {}, {}, {}};
  if (usage.header.stretches > kStretches) {
    throw ReadError("the log is damaged: its history of memory is too long");
  }
  for (const Shortage& slot : Take<const Shortage>(words, usage.header.shortages)) {
    if (Acquire(slot.sequence) != 0) usage.shortages.push_back(slot);
  }
  for (const Total& slot : Take<const Total>(words, usage.header.totals)) {
    if (Acquire(slot.held.blocks) != 0 || slot.held.peak != 0) usage.totals.push_back(slot);
  }
  for (const AccountRecord& slot : Take<const AccountRecord>(words, usage.header.accounts)) {
    if (Acquire(slot.account.holding) != Holding::kNone) usage.accounts.push_back(slot);
  }
  if (usage.header.tensors != Tensors::kFollowed) {
    std::erase_if(usage.totals, [](const Total& total) { return total.place == Place::kTensors; });
    std::erase_if(usage.accounts, [](const AccountRecord& record) {
      return record.account.holding == Holding::kTensor;
    });
  }
  return usage;
}

}  // namespace

UsageTables LayOutUsage(std::span<uint64_t> section, size_t failures) {
  UsageHeader& header = *new (Take<UsageHeader>(section, 1).data()) UsageHeader;
  header.shortages = failures;
  const auto shortages = Take<Shortage>(section, header.shortages);
  header.totals = std::max<size_t>(section.size_bytes() / 32 / sizeof(Total), 16);
  const auto totals = Take<Total>(section, header.totals);
  header.accounts = section.size_bytes() / sizeof(AccountRecord);
  return {header, shortages, totals, Take<AccountRecord>(section, header.accounts)};
}

std::optional<Usage> ReadUsage(const Snapshot& log) {
  constexpr int kAttempts = 20;
  std::span<const uint64_t> words = log.Table<uint64_t>(kUsage);
  if (words.empty()) return std::nullopt;
  const UsageHeader& live = Take<const UsageHeader>(words, 1)[0];
  for (int attempt = 1;; ++attempt) {
    const uint32_t merges = Acquire(live.merges);
    Usage usage = CopyOut(live, words);
    Fence();
    if (merges % 2 == 0 && Acquire(live.merges) == merges) return usage;
    if (attempt == kAttempts || !log.running) {
      usage.header.stretches = 0;
      return usage;
    }
    sched_yield();
  }
}

}  // namespace gpuguard::log
