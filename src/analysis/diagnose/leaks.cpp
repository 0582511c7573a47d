#include "analysis/diagnose/leaks.h"

#include <algorithm>
#include <optional>
#include <span>
#include <tuple>

#include "analysis/symbols/telling_frames.h"
#include "base/text.h"
#include "model/libraries.h"

namespace gpuguard::diagnose {
namespace {

constexpr size_t kFewestStretches = 4;
constexpr uint64_t kFewestBlocks = 10;
// Keeping each step's loss is no leak worth the name.
constexpr uint64_t kFewestTensorBytes = uint64_t{8} << 20;
constexpr uint64_t kFewestRounds = 8;
// One backward pass or one step of an optimiser makes a tensor for each parameter, from one stack.
constexpr uint64_t kMostParameters = 2048;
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

// Whether the tensors grew in number, and over many passes through the model. A cache of keys and
// values only grows in size.
bool PiledUp(const LeakFinding& leak, const log::HeapView& heap) {
  const log::Account& account = leak.account;
  const auto is_for_parameters = [](const PythonFrame& frame) {
    return ContainsAny(frame.file, {"/torch/optim/", "/torch/autograd/"});
  };
  const bool for_parameters =
      std::ranges::any_of(heap.Python(account.site.python).frames, is_for_parameters);
  return leak.bytes() - leak.bytes_then >= kFewestTensorBytes &&
         account.last_allocation.steps > leak.since.steps &&
         account.rounds >= (for_parameters ? kMostParameters : kFewestRounds);
}

bool CalledFromPyTorch(const log::HeapView& heap, log::Site site) {
  return std::ranges::any_of(heap.Native(site.native).frames, IsPyTorchsKernelLibrary);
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

  LeakFinding leak{record.account, header.starts[start], floors[start]};
  // Tensors count although they were freed only if that was on the way out, as when main() returns.
  if (leak.account.holding == log::Holding::kTensor && leak.account.held.bytes >= floors.back()) {
    leak.account.reclaimed_bytes = leak.account.reclaimed_blocks = 0;
  }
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
    if (!leak || BuildsAModel(heap, account.site) || HoldsSegments(account, usage, heap)) continue;
    if (account.holding != log::Holding::kTensor || PiledUp(*leak, heap)) leaks.push_back(*leak);
  }
  std::ranges::stable_sort(leaks, std::greater{},
                           [](const LeakFinding& leak) { return leak.bytes() - leak.bytes_then; });
  return leaks;
}

std::vector<LeakFinding> FindLeaks(const log::Snapshot& log) {
  const auto usage = log::ReadUsage(log);
  std::vector<LeakFinding> leaks;
  if (!usage) return leaks;
  // Tensors that one line makes through several of PyTorch's functions are one leak.
  const auto lines_of = [&log](const LeakFinding& leak) {
    const log::Account& account = leak.account;
    const auto frames = log.heap.Python(account.site.python).frames;
    return std::tuple(account.holding, account.device, account.site.native,
                      symbols::TellingFrames(frames, frames.size()));
  };
  std::vector<decltype(lines_of({}))> lines;
  for (const LeakFinding& leak : FindLeaks(*usage, log.heap)) {
    const auto own = lines_of(leak);
    const size_t place = std::ranges::find(lines, own) - lines.begin();
    if (place == lines.size() || leak.account.holding != log::Holding::kTensor) {
      lines.push_back(own);
      leaks.push_back(leak);
      continue;
    }
    leaks[place].account.held.bytes += leak.bytes();
    leaks[place].account.held.blocks += leak.blocks();
    leaks[place].bytes_then += leak.bytes_then;
  }
  return leaks;
}

bool HoldsSegments(const log::Account& account, const log::Usage& usage,
                   const log::HeapView& heap) {
  return usage.header.tensors == log::Tensors::kFollowed &&
         log::PlaceOf(account.holding) == log::Place::kGpu &&
         IsPyTorchAllocator(heap.Text(account.library));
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
  const auto is_pytorchs = [&log](const log::AccountRecord& record) {
    return log::PlaceOf(record.account.holding) == log::Place::kGpu &&
           CalledFromPyTorch(log.heap, record.account.site);
  };
  if (header.tensors == log::Tensors::kNoneSeen &&
      std::ranges::any_of(usage->accounts, is_pytorchs)) {
    notices.emplace_back(
        "PyTorch has reported no tensors, which only its native caching allocator does, so memory "
        "is shown by the blocks that it took from the driver");
  }
  return notices;
}

}  // namespace gpuguard::diagnose
