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

bool Narrow(FaultFinding& fault, const log::Snapshot& log) {
  const GpuEvidence& gpu = fault.gpu;
  const log::HeapView& heap = log.heap;
  std::set<std::string> named;
  for (const Suspect& suspect : fault.suspects) {
    if (LikenessOf(suspect, gpu, heap) == Likeness::kSignature) {
      named.insert(heap.Bytes(suspect.calls.shown.kernel));
    }
  }
  if (named.empty()) {
    if (!gpu.kernel.empty() && !gpu.may_be_bystander) {
      fault.caveats.push_back(Cat("The GPU puts the fault in ",
                                  Printable(ShortName(Demangle(gpu.kernel), 100)),
                                  ", of which no unfinished launch is known."));
    }
    return false;
  }
  const auto is_nameless = [&](const Suspect& suspect) { return IsNameless(suspect, heap); };
  if (!gpu.kernel.empty()) {
    fault.kernel_proof = Proof::kGpu;
  } else if (named.size() == 1 && fault.caveats.empty() &&
             (log.header.fault.blind & ~log::kDumpArmed) == 0 &&
             std::ranges::none_of(fault.suspects, is_nameless)) {
    // Kernels of different files can have one signature, so all that ran must be in sight.
    fault.kernel_proof = Proof::kAssert;
  }
  const auto is_cleared = [&](const Suspect& suspect) {
    return !named.contains(heap.Bytes(suspect.calls.shown.kernel)) && !is_nameless(suspect);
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

std::vector<Suspect> NamedByAssert(const FaultFinding& fault, const log::HeapView& heap) {
  if (!fault.gpu.kernel.empty() || fault.kernel_proof != Proof::kNone) return {};
  const auto others = std::ranges::find_if(fault.suspects, [&](const Suspect& suspect) {
    return fault.gpu.PointsTo(heap.Text(suspect.calls.shown.kernel)) == Likeness::kNone;
  });
  return {fault.suspects.begin(), others};
}

}  // namespace gpuguard::diagnose
