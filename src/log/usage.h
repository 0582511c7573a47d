#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "log/format.h"
#include "log/reader.h"

// The usage section: who holds memory, and how that changed. It is a table of 64-bit words, which
// holds a UsageHeader and then the shortages, the totals and the accounts.
namespace gpuguard::log {

// The first ones are those of Memory.
enum class Holding : uint8_t {
  kNone,
  kDevice,
  kPool,
  kManaged,
  kPinned,
  kArray,
  kPhysical,
  kIpc,
  kGraph,         // Allocated by a graph that has been launched, and not freed since.
  kGraphScratch,  // Allocated and freed inside one graph.
  kReopened,      // One more reference to an IPC mapping that was open already.
  kTensor,
};

// What a block is counted against. Tensors lie inside blocks that are counted against their GPU.
enum class Place : uint8_t { kGpu, kManaged, kHost, kImported, kNowhere, kTensors };

constexpr Place PlaceOf(Holding holding) {
  switch (holding) {
    case Holding::kManaged:
      return Place::kManaged;
    case Holding::kPinned:
      return Place::kHost;
    case Holding::kIpc:
      return Place::kImported;
    case Holding::kTensor:
      return Place::kTensors;
    case Holding::kGraphScratch:
    case Holding::kReopened:
      return Place::kNowhere;
    default:
      return Place::kGpu;
  }
}

// A point in the run. A step is an allocation, a mapping, a launch, a copy or a set: a process that
// idles, polls or only frees does not move on.
struct Moment {
  uint64_t ns = 0;
  uint64_t away_ns = 0;  // Spent between steps.
  uint64_t steps = 0;
  uint64_t launches = 0;
  uint64_t copies = 0;
  uint64_t frees = 0;
};

// The run is cut into stretches of equally many steps. When they run out, neighbours are merged.
inline constexpr size_t kStretches = 48;

// Whether PyTorch's allocator reports them. The first is for a writer that did not listen.
enum class Tensors : uint32_t { kUnknown, kNoneSeen, kFollowed, kGivenUp };

struct UsageHeader {
  uint32_t merges = 0;  // Odd during one.
  uint32_t stretches = 0;
  uint32_t shortages = 0;  // The sizes of the three tables.
  uint32_t totals = 0;
  uint32_t accounts = 0;
  Tensors tensors = Tensors::kUnknown;
  uint64_t block_limit = 0;
  uint64_t untracked_blocks = 0;  // Allocated while that many were live; their frees are unseen.
  uint64_t untracked_bytes = 0;
  Moment now;
  std::array<Moment, kStretches> starts{};
};

struct Balance {
  uint64_t bytes = 0;
  uint64_t blocks = 0;
  uint64_t peak = 0;
};

// All of one place, or one library's share of it.
struct Total {
  Balance held;  // All 0 in an empty slot.
  uint64_t peak_ns = 0;
  Ref library = kNone;  // Its path; kNone for all.
  int16_t device = -1;
  Vendor vendor = Vendor::kCuda;
  Place place = Place::kGpu;
};

// What one stack holds of one kind on one device.
struct Account {
  Balance held;
  // What the end of a context has taken away since the last allocation; of tensors, any free.
  uint64_t reclaimed_bytes = 0;
  uint64_t reclaimed_blocks = 0;
  Moment last_allocation;  // Of tensors: the last that made them more than ever.
  Site site;
  Ref library = kNone;
  int16_t device = -1;
  uint16_t flags = 0;
  Vendor vendor = Vendor::kCuda;
  Holding holding = Holding::kNone;  // kNone in an empty slot.
  uint16_t rounds = 0;  // Of tensors: how often one layer has made them more than ever.
  std::array<uint8_t, 4> reserved{};
};

struct AccountRecord {
  Account account;
  std::array<uint64_t, kStretches> floors{};  // The least that it held in each stretch.
};

// How things stood at the allocation failure that has the same slot in its own section.
struct Shortage {
  struct Share {
    uint64_t bytes = 0;
    Ref library = kNone;
    uint32_t blocks = 0;
  };

  uint64_t sequence = 0;  // Of the call that failed.
  uint64_t free_bytes = 0;
  uint64_t total_bytes = 0;    // 0 if the vendor could not be asked.
  uint64_t managed_bytes = 0;  // Held, but perhaps not on the GPU.
  std::array<Share, 4> libraries{};
};

static_assert(sizeof(UsageHeader) == 2400 && sizeof(Total) == 40 && sizeof(AccountRecord) == 496);
static_assert(sizeof(Shortage) == 96);

// The writer's view of the section.
struct UsageTables {
  UsageHeader& header;
  std::span<Shortage> shortages;
  std::span<Total> totals;
  std::span<AccountRecord> accounts;
};
UsageTables LayOutUsage(std::span<uint64_t> section, size_t failures);

// A reader's copy, without the empty slots, and without tensors that were given up.
struct Usage {
  UsageHeader header;  // It has no stretches if the process stopped in the middle of a merge.
  std::vector<Shortage> shortages;
  std::vector<Total> totals;
  std::vector<AccountRecord> accounts;
};
// Nothing for a log from before the section existed. Throws ReadError.
std::optional<Usage> ReadUsage(const Snapshot& log);

}  // namespace gpuguard::log
