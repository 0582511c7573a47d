#include "analysis/diagnose/fingerprint.h"

#include <algorithm>
#include <set>
#include <span>
#include <variant>

#include "analysis/diagnose/anchor.h"
#include "analysis/diagnose/summary.h"
#include "analysis/symbols/ownership.h"
#include "base/checksum.h"
#include "base/function_name.h"
#include "base/text.h"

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

// Numbers and types in a template follow the data's alignment and type, but PyTorch names the op
// there too. Numba's tags count its compilations.
std::string KernelTraits(const std::string& mangled) {
  const std::string full = Demangle(mangled);
  const std::string name = Cat(WithoutTemplates(full), ' ', TellingName(full));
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
  // All of backward has the one line that started it.
  const log::Ref forward = heap.Origin(site.python).forward;
  const log::Ref stack = forward != log::kNone ? forward : site.python;
  const std::string python = PythonTraits(heap.Python(stack).frames, depth);
  return Cat(forward != log::kNone ? "backward\n" : "",
             !python.empty() ? python : NativeTraits(heap.Native(site.native).frames));
}

std::string CallTraits(const log::Event& call, const log::HeapView& heap) {
  const std::string kernel = heap.Bytes(call.kernel);
  if (kernel.empty() ||
      std::ranges::any_of(heap.Native(call.site.native).frames, IsTuningLibrary)) {
    return SiteTraits(call.site, heap);
  }
  return KernelTraits(kernel) + SiteTraits(call.site, heap, kFramesOfKernel);
}

std::string Traits(const FaultFinding& fault, const log::Snapshot& log) {
  if (fault.hardware) return {};
  const std::optional<Assertion>& failed = fault.gpu.assertion;
  return Cat(failed ? Cat(BaseName(failed->file), ':', failed->line, '\n') : "",
             CallTraits(AnchorOf(fault, log), log.heap));
}

std::string Traits(const HangFinding& hang, const log::Snapshot& log) {
  return CallTraits(AnchorOf(hang.suspects, hang.waiters.at(0).call, log.heap), log.heap);
}

std::string Traits(const UnfinishedFinding& finding, const log::Snapshot& log) {
  const log::Event open = finding.open_calls.empty() ? log::Event() : finding.open_calls[0];
  return CallTraits(AnchorOf(finding.suspects, open, log.heap), log.heap);
}

// Who wrote past a block is seldom known, and where that is noticed varies.
std::string Traits(const CheckFinding& finding, const log::Snapshot& log) {
  const log::Violation& violation = finding.violation;
  if (log::IsRace(violation)) {
    // Either side may come first.
    std::set<std::string> sides;
    for (const Suspect& side : finding.suspects)
      sides.insert(CallTraits(side.calls.shown, log.heap));
    return Join({sides.begin(), sides.end()}, "");
  }
  if (violation.kind == log::ViolationKind::kOverrun) {
    return SiteTraits(violation.hint.where.block.site, log.heap);
  }
  return Cat(violation.hint.argument, '\n', CallTraits(violation.call, log.heap));
}

}  // namespace

// A kind with no Traits of its own is known by the call that it is about.
std::string Fingerprint(const Finding& finding, const log::Snapshot& log) {
  const Summary summary = Summarise(finding);
  const auto traits = [&](const auto& which) {
    if constexpr (requires { Traits(which, log); }) {
      return Traits(which, log);
    } else {
      return CallTraits(summary.subject, log.heap);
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
