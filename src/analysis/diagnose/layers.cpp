#include "analysis/diagnose/layers.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "analysis/diagnose/gpu_evidence.h"
#include "analysis/diagnose/ranking.h"
#include "base/text.h"

namespace gpuguard::diagnose {
namespace {

constexpr size_t kMostUnfolded = 256;

void Absorb(Suspect& into, Suspect other, int status) {
  const log::Unfinished a = into.calls;
  const log::Unfinished b = other.calls;
  if (WeightOf(b.shown, other.hints, status) > WeightOf(a.shown, into.hints, status)) {
    into = std::move(other);
  }
  into.calls.count = a.count + b.count;
  into.calls.first_launch = std::min(a.first_launch, b.first_launch);
  into.calls.last_launch = std::max(a.last_launch, b.last_launch);
  into.calls.shown.flags |= log::kSeveralLayers;
}

}  // namespace

std::optional<Layer> LayerOf(const log::HeapView& heap, log::Site site) {
  log::OriginRecord origin = heap.Origin(site.python);
  if (origin.forward != log::kNone) origin = heap.Origin(origin.forward);
  if (origin.layer_type == log::kNone) return std::nullopt;
  return Layer{heap.Text(origin.layer), heap.Text(origin.layer_type)};
}

std::string PatternOf(std::string_view path) {
  std::vector<std::string> names;
  while (!path.empty()) {
    const std::string_view name = path.substr(0, path.find('.'));
    path.remove_prefix(std::min(path.size(), name.size() + 1));
    names.emplace_back(name.find_first_not_of("0123456789") == name.npos ? "*" : name);
  }
  return Join(names, ".");
}

void FoldLayers(std::vector<Suspect>& suspects, const log::Snapshot& log, int status) {
  if (suspects.size() <= kMostUnfolded) return;
  const log::HeapView& heap = log.heap;
  const GpuEvidence gpu = ReadGpuEvidence(log);
  using Key = std::tuple<log::Ref, log::Ref, log::Site, log::Ref, log::Site, uint32_t, std::string>;
  std::map<Key, size_t> places;
  std::vector<Suspect> folded;
  for (Suspect& suspect : suspects) {
    const log::Event& work = suspect.calls.shown;
    const std::optional<Layer> layer = LayerOf(heap, work.site);
    const int weight = WeightOf(work, suspect.hints, status);
    if (layer && work.status == 0 &&
        (work.op != Op::kLaunch || gpu.PointsTo(heap.Text(work.kernel)) == Likeness::kNone)) {
      const log::OriginRecord origin = heap.Origin(work.site.python);
      const auto [place, fresh] = places.try_emplace(
          Key{work.api, work.kernel, log::Site{work.site.native, origin.stack},
              heap.Origin(origin.forward).stack, suspect.calls.replay, work.stream,
              Cat(PatternOf(layer->path), ' ', layer->type, ' ', weight >= kTelling ? weight : 0)},
          folded.size());
      if (!fresh) {
        Absorb(folded[place->second], std::move(suspect), status);
        continue;
      }
    }
    folded.push_back(std::move(suspect));
  }
  suspects = std::move(folded);
}

}  // namespace gpuguard::diagnose
