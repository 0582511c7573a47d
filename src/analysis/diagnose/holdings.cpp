#include "analysis/diagnose/holdings.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "analysis/diagnose/leaks.h"
#include "model/libraries.h"
#include "model/tensor_cache.h"

namespace gpuguard::diagnose {
namespace {

// Reopened IPC handles and graph scratch count towards no total, but are still listed.
log::Place ListedUnder(log::Holding holding) {
  if (holding == log::Holding::kReopened) return log::Place::kImported;
  if (holding == log::Holding::kTensor) return log::Place::kGpu;
  return holding == log::Holding::kGraphScratch ? log::Place::kGpu : log::PlaceOf(holding);
}

auto Weight(const log::Balance& held) { return std::pair(held.bytes, held.peak); }
auto Identity(const log::Account& account) {
  return std::tie(account.site, account.device, account.vendor, account.holding);
}

TensorHoldings& TensorsOf(PlaceHoldings& place) {
  return place.tensors ? *place.tensors : place.tensors.emplace();
}

void SortSites(std::vector<SiteHolding>& sites) {
  std::ranges::stable_sort(sites, std::greater{},
                           [](const SiteHolding& site) { return Weight(site.account.held); });
}

void MeasureCache(const PlaceHoldings& place, TensorHoldings& tensors, const log::Snapshot& log) {
  log::TensorCache& cache = tensors.cache;
  cache = {.allocated = tensors.held.bytes, .tensors = tensors.held.blocks};
  for (const log::Total& library : place.libraries) {
    if (IsPyTorchAllocator(log.heap.Text(library.library))) cache.reserved += library.held.bytes;
  }
  MeasureFragmentation(cache, place.total.vendor, place.total.device,
                       log.Used<log::Allocation>(log::kAllocations), log.heap);
}

}  // namespace

std::vector<PlaceHoldings> FindHoldings(const log::Usage& usage, const log::Snapshot& log) {
  const log::HeapView& heap = log.heap;
  std::map<std::tuple<Vendor, log::Place, int16_t>, PlaceHoldings> places;
  const auto at = [&](Vendor vendor, log::Place place, int16_t device) -> PlaceHoldings& {
    const log::Total empty{{}, 0, log::kNone, device, vendor, place};
    return places.try_emplace({vendor, place, device}, PlaceHoldings{empty, {}, {}}).first->second;
  };
  for (const log::Total& total : usage.totals) {
    if (total.place == log::Place::kTensors) {
      TensorsOf(at(total.vendor, log::Place::kGpu, total.device)).held = total.held;
      continue;
    }
    PlaceHoldings& place = at(total.vendor, total.place, total.device);
    (total.library == log::kNone ? place.total : place.libraries.emplace_back()) = total;
  }
  const std::vector<LeakFinding> leaks = FindLeaks(usage, heap);
  for (const auto& [account, floors] : usage.accounts) {
    const bool growing = std::ranges::any_of(
        leaks, [self = Identity(account)](auto& leak) { return Identity(leak.account) == self; });
    PlaceHoldings& place = at(account.vendor, ListedUnder(account.holding), account.device);
    (account.holding == log::Holding::kTensor ? TensorsOf(place).sites : place.sites)
        .push_back({account,
                    {floors.begin(), floors.begin() + usage.header.stretches},
                    growing,
                    HoldsSegments(account, usage, heap)});
  }

  std::vector<PlaceHoldings> all;
  for (auto& [key, place] : places) {
    std::ranges::stable_sort(place.libraries, std::greater{},
                             [](const log::Total& total) { return Weight(total.held); });
    SortSites(place.sites);
    if (place.tensors) {
      SortSites(place.tensors->sites);
      MeasureCache(place, *place.tensors, log);
    }
    all.push_back(std::move(place));
  }
  return all;
}

const CachingAllocator* CacheOf(log::Ref library, const log::Snapshot& log) {
  const std::string path = log.heap.Text(library);
  const auto usage = IsPyTorchAllocator(path) ? log::ReadUsage(log) : std::nullopt;
  // PyTorch's cudaMallocAsync back end takes each tensor from the driver's pool.
  const bool pooled =
      usage && std::ranges::any_of(usage->accounts, [library](const log::AccountRecord& record) {
        return record.account.library == library && record.account.holding == log::Holding::kPool;
      });
  return pooled ? nullptr : FindCachingAllocator(path);
}

}  // namespace gpuguard::diagnose
