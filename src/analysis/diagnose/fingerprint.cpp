#include "analysis/diagnose/fingerprint.h"

#include <algorithm>
#include <set>
#include <span>
#include <tuple>
#include <variant>

#include "analysis/diagnose/ranking.h"
#include "analysis/diagnose/summary.h"
#include "analysis/symbols/ownership.h"
#include "base/checksum.h"
#include "base/function_name.h"
#include "base/status.h"
#include "base/text.h"
#include "model/parameters.h"

// A finding's traits are the lines of text that its fingerprint is the hash of.
namespace gpuguard::diagnose {
namespace {

// A kernel's name and one line say what was launched. With no name, that line may be a helper's.
constexpr size_t kFramesOfKernel = 1;
constexpr size_t kFramesOfCall = 2;

std::string HashOfTraits(std::string_view traits) {
  const std::string digits = Hex(Checksum().AddAll(std::span(traits)).value()).substr(2);
  return std::string(16 - digits.size(), '0') + digits;
}

// Template arguments follow the data's type and alignment, and Numba's tags count its compilations.
std::string KernelTraits(const std::string& mangled) {
  const std::string name = WithoutTemplates(Demangle(mangled));
  return name.substr(0, name.find("[abi:")) + '\n';
}

// These choose a kernel by the GPU's model and the data's shape.
bool IsTuningLibrary(const log::NativeFrame& frame) {
  return frame.module && StartsWithAny(BaseName(frame.module->path),
                                       {"libcublas", "libcudnn", "libcufft", "libnccl",
                                        "librocblas", "libhipblas", "libMIOpen", "librccl"});
}

std::string PythonTraits(std::vector<PythonFrame> frames, size_t depth) {
  const auto is_framework = [](const PythonFrame& frame) {
    return symbols::OwnerOfPython(frame.file) == symbols::Owner::kFramework;
  };
  if (!std::ranges::all_of(frames, is_framework)) std::erase_if(frames, is_framework);
  std::string traits;
  for (const PythonFrame& frame : std::span(frames).first(std::min(frames.size(), depth))) {
    traits += Cat(BaseName(frame.file), ':', frame.line, ' ', frame.function, '\n');
  }
  return traits;
}

// Without symbols, a launch stub cannot be told from its caller, so all of the program's frames
// count. Each does so once, whatever the depth of a recursion.
std::string NativeTraits(const std::vector<log::NativeFrame>& frames) {
  std::set<uint64_t> offsets;
  for (const log::NativeFrame& frame : frames) {
    if (frame.module && !symbols::IsFrameworkModule(frame.module->path) &&
        !symbols::IsInterpreter(frame.module->path)) {
      offsets.insert(frame.offset);
    }
  }
  std::string traits;
  for (const uint64_t offset : offsets) traits += Cat(offset, '\n');
  return traits;
}

std::string SiteTraits(log::Site site, const log::HeapView& heap, size_t depth = kFramesOfCall) {
  const std::string python = PythonTraits(heap.Python(site.python).frames, depth);
  return !python.empty() ? python : NativeTraits(heap.Native(site.native).frames);
}

std::string CallTraits(const log::Event& call, const log::HeapView& heap) {
  const std::string kernel = heap.Bytes(call.kernel);
  if (kernel.empty() ||
      std::ranges::any_of(heap.Native(call.site.native).frames, IsTuningLibrary)) {
    return SiteTraits(call.site, heap);
  }
  return KernelTraits(kernel) + SiteTraits(call.site, heap, kFramesOfKernel);
}

// How far the host has run ahead when an error shows is a matter of timing, and so are the newest
// suspects and the call that reports it. The oldest suspect is not: it follows the program's last
// wait. Evidence that only the culprit is likely to have moves the choice up to there. The address
// and a new shape are no such evidence, since they vary with the data.
std::string WorkTraits(const std::vector<Suspect>& suspects, const log::Event& call,
                       const log::HeapView& heap) {
  const auto order = [&](const Suspect& suspect) {
    const log::Unfinished& calls = suspect.calls;
    const log::Event& work = calls.shown;
    const bool marked = std::ranges::any_of(suspect.hints, [&](const log::Hint& hint) {
      return hint.in_struct == 0 && WeightOf(hint, call.status) >= kStrong;
    });
    const bool elsewhere = call.device >= 0 && work.device >= 0 && work.device != call.device;
    return std::tuple(work.status == kSuccess, !marked, elsewhere, !IsLaunch(work.op),
                      IsCollective(heap.Text(work.kernel)), calls.seemed_finished != 0,
                      calls.first_launch, calls.node, work.sequence);
  };
  return CallTraits(
      suspects.empty() ? call : std::ranges::min_element(suspects, {}, order)->calls.shown, heap);
}

std::string Traits(const FaultFinding& fault, const log::HeapView& heap) {
  if (fault.hardware) return {};
  const std::optional<Assertion>& failed = fault.gpu.assertion;
  return Cat(failed ? Cat(BaseName(failed->file), ':', failed->line, '\n') : "",
             WorkTraits(fault.suspects, fault.reporter, heap));
}

std::string Traits(const HangFinding& hang, const log::HeapView& heap) {
  log::Event waiting = hang.waiters.at(0).call;
  waiting.status = kSuccess;  // A poll's says "not ready".
  return WorkTraits(hang.suspects, waiting, heap);
}

std::string Traits(const UnfinishedFinding& finding, const log::HeapView& heap) {
  return WorkTraits(finding.suspects,
                    finding.open_calls.empty() ? log::Event() : finding.open_calls[0], heap);
}

// Who wrote past a block is seldom known, and where that is noticed varies.
std::string Traits(const CheckFinding& finding, const log::HeapView& heap) {
  const log::Violation& violation = finding.violation;
  if (violation.kind == log::ViolationKind::kOverrun) {
    return SiteTraits(violation.hint.where.block.site, heap);
  }
  return Cat(violation.hint.argument, '\n', CallTraits(violation.call, heap));
}

}  // namespace

// A kind with no Traits of its own is known by the call that it is about.
std::string Fingerprint(const Finding& finding, const log::HeapView& heap) {
  const Summary summary = Summarise(finding);
  const auto traits = [&](const auto& which) {
    if constexpr (requires { Traits(which, heap); }) {
      return Traits(which, heap);
    } else {
      return CallTraits(summary.subject, heap);
    }
  };
  return HashOfTraits(Cat(summary.kind, '\n', summary.error, '\n', std::visit(traits, finding)));
}

std::string Fingerprint(const log::Dump& dump) {
  const log::KernelFrame frame = dump.site.empty() ? log::KernelFrame() : dump.site[0];
  return HashOfTraits(Cat("dump\n", StatusOf(dump), '\n', KernelTraits(dump.kernel),
                          BaseName(frame.file), ':', frame.line));
}

}  // namespace gpuguard::diagnose
