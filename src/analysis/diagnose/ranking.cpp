#include "analysis/diagnose/ranking.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "base/status.h"
#include "base/text.h"
#include "model/parameters.h"

namespace gpuguard::diagnose {
namespace {

using enum log::HintKind;

constexpr int kMisalignedAddress = 716;

int WeightOf(log::HintKind kind, bool was_fine_before) {
  switch (kind) {
    case kFreed:
    case kFreedSinceCapture:
    case kNoPeerAccess:
      return 100;
    case kMisalignedForType:
      return 90;
    case kHost:
    case kMisalignedForVectors:
      return 80;
    // Null is often a legal optional argument, and a __device__ variable is in no allocation.
    case kNull:
      return was_fine_before ? 85 : 40;
    case kUnknown:
    case kOtherDevice:
      return was_fine_before ? 65 : 35;
    case kLargeBlock:
      return 30;
    case kTensor:
      break;
  }
  return 0;
}

int NoveltyOf(const log::Event& work) {
  if ((work.flags & log::kRareShape) != 0) return 60;
  return (work.flags & log::kNewShape) != 0 ? 15 : (work.flags & log::kFirstLaunch) != 0 ? 10 : 0;
}

void GiveReasons(Suspect& suspect, bool elsewhere, bool collective, bool oldest) {
  const log::Event& event = suspect.calls.shown;
  const auto add = [&](bool applies, std::string_view reason) {
    if (applies) suspect.evidence.emplace_back(reason);
  };
  const auto has = [&](uint16_t flag) { return (event.flags & flag) != 0; };
  add(event.status != kSuccess, "launches block, and this one returned the error");
  add(has(log::kRareShape), "first launch with this grid and block, after many with others");
  add(has(log::kNewShape) && !has(log::kRareShape), "first launch with this grid and block");
  add(has(log::kFirstLaunch), "first launch of this kernel");
  add(has(log::kProgrammatic), "it may start before the kernel ahead of it has ended");
  add(has(log::kAnyOrder), "it may start ahead of earlier work on its stream");
  add((suspect.calls.node_flags & log::kFromDevice) != 0,
      "it is in a graph that a kernel of the replayed one may launch");
  add(elsewhere, Cat("on GPU ", event.device));
  add(collective,
      "a collective waits for its peers, so it is often unfinished and seldom the cause");
  add(!has(log::kReturned), "its call had not returned");
  add(true, suspect.calls.seemed_finished != 0 ? "it seemed finished, but the dump hides faults"
            : oldest                           ? "the oldest unfinished work on its stream"
                                               : "not proved finished");
}

}  // namespace

bool Fits(log::HintKind kind, int status) {
  constexpr int kAddressErrors[] = {700, 717, 719};
  if (kind == kMisalignedForVectors) return status == kMisalignedAddress;
  if (kind == kMisalignedForType) return status == kMisalignedAddress || status == kSuccess;
  return std::ranges::count(kAddressErrors, status) != 0 ||
         (status == kSuccess && kind != kLargeBlock);
}

int WeightOf(const log::Hint& hint, int status) {
  int weight = WeightOf(hint.kind, hint.before == log::Before::kDifferent);
  // Using it is no fault by itself, but it may hold another tensor's numbers by now.
  if (hint.still_mapped != 0) weight = kStrong + 5;
  if (hint.in_struct != 0) {
    // A struct may hold host pointers that the kernel never follows.
    weight = hint.kind == kHost && hint.before != log::Before::kDifferent ? kTelling : weight - 5;
  }
  // An offset can wrap in a block that has served many launches well.
  if (hint.before == log::Before::kSame && hint.kind != kLargeBlock) weight /= 5;
  return hint.still_mapped != 0 || Fits(hint.kind, status) ? weight : weight / 5;
}

int WeightOf(const log::Event& work, const std::vector<log::Hint>& hints, int status) {
  int weight = NoveltyOf(work);
  for (const log::Hint& hint : hints) {
    // Healthy launches are full of light hints, so those do not outrank being the oldest.
    if (const int own = WeightOf(hint, status); own >= kTelling) weight = std::max(weight, own);
  }
  return weight;
}

// Those without a hint are only listed: the GPU that gave the error before its peers, kernels
// before copies and collectives, and then by age.
void Rank(std::vector<Suspect>& suspects, int status, int device, const log::HeapView& heap) {
  // Being new tells nothing in a program's first step, and much among work that has run before.
  const auto novel = std::ranges::count_if(
      suspects, [](const Suspect& suspect) { return NoveltyOf(suspect.calls.shown) != 0; });
  const bool novelty_is_rare = 4 * novel <= std::ssize(suspects);
  std::set<uint32_t> streams_seen;
  std::vector<std::tuple<int, bool, bool, bool, bool, size_t>> order;
  for (Suspect& suspect : suspects) {
    const log::Event& event = suspect.calls.shown;
    const bool elsewhere = device >= 0 && event.device >= 0 && event.device != device;
    const bool collective = IsCollective(heap.Text(event.kernel));
    GiveReasons(suspect, elsewhere, collective, streams_seen.insert(event.stream).second);
    const int weight = WeightOf(event, suspect.hints, status);
    suspect.telling_hints = std::ranges::count_if(suspect.hints, [status](const log::Hint& hint) {
      return WeightOf(hint, status) >= kTelling;
    });
    const bool strong = weight >= kStrong;
    const bool stands_out = weight >= kTelling || (weight != 0 && novelty_is_rare);
    suspect.weight = strong || (stands_out && !elsewhere && !collective) ? weight : 0;
    if (event.status != kSuccess) suspect.weight += kReturnedTheError;
    order.emplace_back(-suspect.weight, elsewhere, !IsLaunch(event.op), collective,
                       suspect.calls.seemed_finished != 0, order.size());
  }
  std::ranges::sort(order);
  std::vector<Suspect> ranked;
  ranked.reserve(order.size());
  for (const auto& key : order) ranked.push_back(std::move(suspects[std::get<size_t>(key)]));
  suspects = std::move(ranked);
}

size_t CountHinted(const std::vector<Suspect>& suspects) {
  if (suspects.size() > 1 && suspects.front().weight == suspects.back().weight) return 0;
  return std::ranges::find(suspects, 0, &Suspect::weight) - suspects.begin();
}

const Suspect* SingledOut(const std::vector<Suspect>& suspects) {
  if (suspects.empty()) return nullptr;
  return suspects.size() == 1 || suspects[0].weight > suspects[1].weight ? suspects.data()
                                                                         : nullptr;
}

}  // namespace gpuguard::diagnose
