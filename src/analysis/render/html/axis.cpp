#include "analysis/render/html/axis.h"

#include <algorithm>

namespace gpuguard::render::html {
namespace {

constexpr size_t kMostCuts = 4;
constexpr double kCutShare = 0.05;
// So that the marks at both ends are whole.
constexpr double kMargin = 0.01;

uint64_t Length(const Axis::Cut& cut) { return cut.to - cut.from; }

}  // namespace

Axis::Axis(std::vector<uint64_t> moments) {
  std::ranges::sort(moments);
  for (size_t i = 1; i < moments.size(); ++i) cuts_.push_back({moments[i - 1], moments[i]});
  std::ranges::stable_sort(cuts_, std::greater{}, Length);

  // Cut the n longest pauses, for the largest n at which each is longer than all the time kept.
  uint64_t kept = moments.back() - moments.front();
  size_t count = 0;
  uint64_t rest = kept;
  for (size_t i = 0; i < std::min(kMostCuts, cuts_.size()); ++i) {
    rest -= Length(cuts_[i]);
    if (rest == 0 || Length(cuts_[i]) <= rest) continue;
    count = i + 1;
    kept = rest;
  }
  cuts_.resize(count);
  std::ranges::sort(cuts_, {}, &Cut::from);

  const double scale = (1 - 2 * kMargin - kCutShare * count) / std::max<uint64_t>(kept, 1);
  knots_.push_back({moments.front(), kMargin});
  for (const Cut& cut : cuts_) {
    knots_.push_back({cut.from, knots_.back().share + (cut.from - knots_.back().ns) * scale});
    knots_.push_back({cut.to, knots_.back().share + kCutShare});
  }
  knots_.push_back({moments.back(), 1 - kMargin});
}

double Axis::ShareOf(uint64_t ns) const {
  const auto after = std::ranges::upper_bound(knots_, ns, {}, &Knot::ns);
  if (after == knots_.begin()) return after->share;
  const Knot& before = after[-1];
  if (after == knots_.end()) return before.share;
  return before.share + (after->share - before.share) * (ns - before.ns) / (after->ns - before.ns);
}

uint64_t Axis::TimeAt(double share) const {
  const auto after = std::ranges::upper_bound(knots_, share, {}, &Knot::share);
  if (after == knots_.begin()) return after->ns;
  const Knot& before = after[-1];
  if (after == knots_.end()) return before.ns;
  const long double part = (share - before.share) / (after->share - before.share);
  return before.ns + static_cast<uint64_t>(part * (after->ns - before.ns));
}

}  // namespace gpuguard::render::html
