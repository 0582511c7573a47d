#include "analysis/diagnose/holdings.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "analysis/diagnose/leaks.h"

namespace gpuguard::diagnose {
namespace {

// Reopened IPC handles and graph scratch count towards no total, but are still listed.
log::Place ListedUnder(log::Holding holding) {
  if (holding == log::Holding::kReopened) return log::Place::kImported;
  return holding == log::Holding::kGraphScratch ? log::Place::kGpu : log::PlaceOf(holding);
}

auto Weight(const log::Balance& held) { return std::pair(held.bytes, held.peak); }
auto Identity(const log::Account& account) {
  return std::tie(account.site, account.device, account.vendor, account.holding);
}

}  // namespace

std::vector<PlaceHoldings> FindHoldings(const log::Usage& usage, const log::HeapView& heap) {
  std::map<std::tuple<Vendor, log::Place, int16_t>, PlaceHoldings> places;
  const auto at = [&](Vendor vendor, log::Place place, int16_t device) -> PlaceHoldings& {
    const log::Total empty{{}, 0, log::kNone, device, vendor, place};
    return places.try_emplace({vendor, place, device}, PlaceHoldings{empty, {}, {}}).first->second;
  };
  for (const log::Total& total : usage.totals) {
    PlaceHoldings& place = at(total.vendor, total.place, total.device);
    (total.library == log::kNone ? place.total : place.libraries.emplace_back()) = total;
  }
  const std::vector<LeakFinding> leaks = FindLeaks(usage, heap);
  for (const auto& [account, floors] : usage.accounts) {
    const bool growing = std::ranges::any_of(
        leaks, [self = Identity(account)](auto& leak) { return Identity(leak.account) == self; });
    at(account.vendor, ListedUnder(account.holding), account.device)
        .sites.push_back(
            {account, {floors.begin(), floors.begin() + usage.header.stretches}, growing});
  }

  std::vector<PlaceHoldings> all;
  for (auto& [key, place] : places) {
    std::ranges::stable_sort(place.libraries, std::greater{},
                             [](const log::Total& total) { return Weight(total.held); });
    std::ranges::stable_sort(place.sites, std::greater{},
                             [](const SiteHolding& site) { return Weight(site.account.held); });
    all.push_back(std::move(place));
  }
  return all;
}

}  // namespace gpuguard::diagnose
