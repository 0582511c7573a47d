#include "analysis/diagnose/narrowing.h"

#include <algorithm>
#include <set>

#include "analysis/diagnose/ranking.h"
#include "base/function_name.h"
#include "base/text.h"

namespace gpuguard::diagnose {
namespace {

// A graph that cannot be looked into may hold any kernel.
bool IsNameless(const Suspect& suspect, const log::HeapView& heap) {
  const log::Event& work = suspect.calls.shown;
  return IsLaunch(work.op) && heap.Bytes(work.kernel).empty();
}

Likeness LikenessOf(const Suspect& suspect, const GpuEvidence& gpu, const log::HeapView& heap) {
  const log::Event& work = suspect.calls.shown;
  if (work.op != Op::kLaunch || IsNameless(suspect, heap)) return Likeness::kNone;
  return gpu.PointsTo(heap.Text(work.kernel));
}

}  // namespace

bool Narrow(FaultFinding& fault, const log::HeapView& heap) {
  const GpuEvidence& gpu = fault.gpu;
  std::set<std::string_view> alike;
  bool proved = false;
  for (const Suspect& suspect : fault.suspects) {
    const Likeness likeness = LikenessOf(suspect, gpu, heap);
    if (likeness != Likeness::kNone) alike.insert(heap.Bytes(suspect.calls.shown.kernel));
    proved = proved || likeness == Likeness::kSignature;
  }
  if (!proved) {
    if (alike.empty() && !gpu.kernel.empty() && !gpu.may_be_bystander) {
      fault.caveats.push_back(Cat("The GPU puts the fault in ",
                                  Printable(ShortName(Demangle(gpu.kernel), 100)),
                                  ", of which no unfinished launch is known."));
    }
    return false;
  }
  // Instances of a template can have the same parameters.
  if (alike.size() == 1) fault.kernel_proof = gpu.kernel.empty() ? Proof::kAssert : Proof::kGpu;
  const auto is_cleared = [&](const Suspect& suspect) {
    return !alike.contains(heap.Bytes(suspect.calls.shown.kernel)) && !IsNameless(suspect, heap);
  };
  return std::erase_if(fault.suspects, is_cleared) != 0;
}

void FavourNamed(FaultFinding& fault, const log::HeapView& heap) {
  const auto is_named = [&](const Suspect& suspect) {
    return LikenessOf(suspect, fault.gpu, heap) != Likeness::kNone;
  };
  const auto others = std::stable_partition(fault.suspects.begin(), fault.suspects.end(), is_named);
  if (others == fault.suspects.end()) return;
  const std::string_view reason = fault.gpu.kernel.empty()
                                      ? "the failed assert is in a function of this name"
                                      : "the GPU stopped at an access by this kernel";
  for (auto suspect = fault.suspects.begin(); suspect != others; ++suspect) {
    suspect->weight += kNamedByGpu;
    suspect->evidence.emplace(suspect->evidence.begin(), reason);
  }
}

}  // namespace gpuguard::diagnose
