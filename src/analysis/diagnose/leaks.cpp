#include "analysis/diagnose/leaks.h"

#include <algorithm>
#include <optional>
#include <span>

#include "base/text.h"

namespace gpuguard::diagnose {
namespace {

constexpr size_t kFewestStretches = 4;
constexpr uint64_t kFewestBlocks = 10;
constexpr uint64_t kShortestQuarterNs = 25'000'000;
constexpr uint64_t kShortestPauseNs = 500'000;

// The stretch after which it grew: the last at its lowest, or the last of a long plateau.
size_t StartOfGrowth(std::span<const uint64_t> floors) {
  size_t start = 0;
  size_t plateau = 0;
  for (size_t i = 1; i < floors.size(); ++i) {
    plateau = floors[i] == floors[i - 1] ? plateau + 1 : 0;
    if (floors[i] <= floors[start] || plateau > floors.size() / 4) start = i;
  }
  return start;
}

// The growth, cut into quarters.
struct Quarters {
  std::array<uint64_t, 5> floors;
  std::array<log::Moment, 5> starts;

  // Not a warm-up, which slows down. The first quarter may hold one.
  bool IsSteady() const {
    return floors[1] < floors[2] && floors[2] < floors[3] && floors[3] < floors[4] &&
           floors[4] - floors[3] >= (floors[2] - floors[1]) / 2;
  }

  bool EachHas(uint64_t log::Moment::*counter, uint64_t least = 1) const {
    return std::ranges::adjacent_find(starts, [&](const auto& before, const auto& after) {
             return after.*counter - before.*counter < least;
           }) == starts.end();
  }
};

// Whether it grew during the main loop, and not while the program was setting up.
bool GrewDuringWork(const Quarters& quarters, log::Holding holding) {
  if (quarters.EachHas(&log::Moment::launches) || quarters.EachHas(&log::Moment::frees) ||
      holding == log::Holding::kIpc || holding == log::Holding::kReopened) {
    return true;
  }
  // With copies between, blocks are being loaded; with nothing between, a pool is built at once.
  const uint64_t steps = quarters.starts[4].steps - quarters.starts[3].steps;
  return !quarters.EachHas(&log::Moment::copies) &&
         quarters.EachHas(&log::Moment::away_ns,
                          std::max(kShortestQuarterNs, steps * kShortestPauseNs));
}

// Whether the program did little more after the site's last block than between two of them.
bool GrewToTheEnd(const LeakFinding& leak, const log::Moment& end, uint64_t blocks_gained) {
  const log::Moment& last = leak.account.last_allocation;
  // Setting a layer up takes a kernel or two. More than that is a step of real work, and a program
  // may well follow its steps with a short phase of another kind.
  const uint64_t part = leak.launches() / blocks_gained >= 4 ? 8 : 64;
  const auto is_short = [&](uint64_t log::Moment::*counter, uint64_t slack) {
    const uint64_t span = last.*counter - leak.since.*counter;
    return end.*counter - last.*counter <= std::max(3 * span / blocks_gained, span / part) + slack;
  };
  return is_short(&log::Moment::launches, 0) && is_short(&log::Moment::steps, 4);
}

bool BuildsAModel(const log::HeapView& heap, log::Site site) {
  return std::ranges::any_of(heap.Python(site.python).frames, [](const PythonFrame& frame) {
    return Contains(frame.file, "/torch/nn/modules/") &&
           (frame.function == "__init__" || frame.function == "_apply");
  });
}

std::optional<LeakFinding> FindLeak(const log::AccountRecord& record,
                                    const log::UsageHeader& header) {
  // The last stretch is left out: it holds whatever the process freed on its way out.
  if (header.stretches <= kFewestStretches + 1) return std::nullopt;
  const auto floors = std::span(record.floors).first(header.stretches - 1);
  const size_t start = StartOfGrowth(floors);
  const size_t length = floors.size() - 1 - start;
  if (length < kFewestStretches) return std::nullopt;
  Quarters quarters{};
  for (size_t i = 0; i < quarters.floors.size(); ++i) {
    const size_t at = floors.size() - 1 - length * (4 - i) / 4;
    quarters.floors[i] = floors[at];
    quarters.starts[i] = header.starts[at];
  }

  const LeakFinding leak{record.account, header.starts[start], floors[start]};
  if (leak.blocks() == 0 || leak.bytes() < floors.back() || leak.bytes() <= leak.bytes_then) {
    return std::nullopt;
  }
  const auto blocks_gained = static_cast<uint64_t>(__uint128_t{leak.blocks()} *
                                                   (leak.bytes() - leak.bytes_then) / leak.bytes());
  const bool leaks = blocks_gained >= kFewestBlocks && quarters.IsSteady() &&
                     GrewDuringWork(quarters, leak.account.holding) &&
                     GrewToTheEnd(leak, header.now, blocks_gained);
  return leaks ? std::optional(leak) : std::nullopt;
}

}  // namespace

std::vector<LeakFinding> FindLeaks(const log::Usage& usage, const log::HeapView& heap) {
  std::vector<LeakFinding> leaks;
  for (const log::AccountRecord& record : usage.accounts) {
    // Scratch holds no memory, and sites that the log had no room for are many sites in one.
    const log::Account& account = record.account;
    if (account.holding == log::Holding::kGraphScratch || account.site.native == log::kDropped) {
      continue;
    }
    const auto leak = FindLeak(record, usage.header);
    if (leak && !BuildsAModel(heap, account.site)) leaks.push_back(*leak);
  }
  std::ranges::stable_sort(leaks, std::greater{},
                           [](const LeakFinding& leak) { return leak.bytes() - leak.bytes_then; });
  return leaks;
}

std::vector<LeakFinding> FindLeaks(const log::Snapshot& log) {
  const auto usage = log::ReadUsage(log);
  return usage ? FindLeaks(*usage, log.heap) : std::vector<LeakFinding>();
}

std::vector<std::string> LedgerNotices(const log::Snapshot& log) {
  std::vector<std::string> notices;
  const auto usage = log::ReadUsage(log);
  if (!usage) return notices;
  const log::UsageHeader& header = usage->header;
  if (header.untracked_blocks != 0) {
    notices.push_back(Cat("the ledger follows up to ", header.block_limit, " live blocks; ",
                          Count(header.untracked_blocks, "more block"), " of ",
                          HumanBytes(header.untracked_bytes),
                          " in all went untracked, so its figures may be too low; raise "
                          "GPUGUARD_LOG_SIZE"));
  }
  if (log.header.sections[log::kUsage].dropped != 0) {
    notices.push_back(Cat("the log lists up to ", header.accounts,
                          " allocation sites, and had no room for some smaller sites or libraries; "
                          "raise GPUGUARD_LOG_SIZE"));
  }
  return notices;
}

}  // namespace gpuguard::diagnose
