#include "analysis/diagnose/holdings.h"
#include "analysis/render/event_text.h"
#include "analysis/render/json.h"
#include "analysis/render/memory_text.h"
#include "model/libraries.h"

namespace gpuguard::render {
namespace {

std::string_view PlaceName(log::Place place) {
  switch (place) {
    case log::Place::kGpu:
      return "gpu";
    case log::Place::kManaged:
      return "managed";
    case log::Place::kHost:
      return "pinned";
    case log::Place::kImported:
      return "imported";
    default:
      return "unknown";
  }
}

Json With(Json json, const log::Balance& held) {
  json.update({{"bytes", held.bytes}, {"blocks", held.blocks}, {"peak_bytes", held.peak}});
  return json;
}

Json SitesJson(const std::vector<diagnose::SiteHolding>& sites, SiteNamer& namer) {
  return ArrayOf(sites, [&namer](const diagnose::SiteHolding& site) {
    const log::Account& account = site.account;
    Json json = With({{"memory", NameOf(account.holding)}}, account.held);
    json.update({{"library", TextOrNull(namer.heap().Text(account.library))},
                 {"growing", site.growing},
                 {"history", site.floors},
                 {"site", SiteJson(account.site, account.flags, log::kNone, namer)}});
    return json;
  });
}

Json PlaceJson(const diagnose::PlaceHoldings& place, const log::Snapshot& log, SiteNamer& namer) {
  const log::Total& total = place.total;
  Json json = With({{"place", PlaceName(total.place)},
                    {"vendor", total.vendor == Vendor::kHip ? "hip" : "cuda"},
                    {"device", IndexOrNull(total.device)}},
                   total.held);
  json["peak_time"] = total.peak_ns != 0 ? Json(TimeText(total.peak_ns)) : Json();
  json["libraries"] = Json::array();
  for (const log::Total& library : place.libraries) {
    json["libraries"].push_back(With(LibraryJson(library.library, log), library.held));
  }
  json["sites"] = SitesJson(place.sites, namer);
  json["tensors"] = nullptr;
  if (const auto& tensors = place.tensors) {
    json["tensors"] = With(CacheJson(tensors->cache), tensors->held);
    json["tensors"]["sites"] = SitesJson(tensors->sites, namer);
  }
  return json;
}

}  // namespace

Json CacheJson(const log::TensorCache& cache) {
  const bool known = cache.fragmented <= cache.unused();
  return {{"bytes", cache.allocated},
          {"blocks", cache.tensors},
          {"reserved_bytes", cache.reserved},
          {"cached_bytes", known ? Json(cache.unused() - cache.fragmented) : Json()},
          {"fragmented_bytes", known ? Json(cache.fragmented) : Json()}};
}

Json LibraryJson(log::Ref library, const log::Snapshot& log) {
  const CachingAllocator* cache = diagnose::CacheOf(library, log);
  return {{"library", TextOrNull(log.heap.Text(library))},
          {"caching_allocator", cache != nullptr ? Json(cache->name) : Json()}};
}

Json MemoryJson(const log::Usage& usage, const log::Snapshot& log, SiteNamer& namer) {
  const auto places = diagnose::FindHoldings(usage, log);
  const auto starts = std::span(usage.header.starts).first(usage.header.stretches);
  const auto leaks = diagnose::FindLeaks(usage, log.heap);
  return {{"places", ArrayOf(places, [&](auto& place) { return PlaceJson(place, log, namer); })},
          {"history_times", ArrayOf(starts, [](auto& start) { return TimeText(start.ns); })},
          {"leaks", ArrayOf(leaks, [&](auto& leak) { return FindingJson(leak, log, namer); })},
          {"block_limit", usage.header.block_limit},
          {"untracked_blocks", usage.header.untracked_blocks},
          {"untracked_bytes", usage.header.untracked_bytes}};
}

}  // namespace gpuguard::render
