#include "analysis/render/gpu_text.h"

#include <utility>

#include "analysis/render/advice.h"
#include "base/function_name.h"
#include "base/text.h"

namespace gpuguard::render {
namespace {

using diagnose::Exception;
using enum diagnose::Exception;

struct ExceptionWords {
  std::string_view name;
  std::string_view phrase;
};

ExceptionWords WordsFor(Exception exception) {
  switch (exception) {
    case kIllegalAddress:
      return {"illegal-address", "a bad address in global memory"};
    case kMisalignedAddress:
      return {"misaligned-address", "a misaligned access"};
    case kSharedOutOfRange:
      return {"shared-out-of-range", "an access outside the block's shared memory"};
    case kStackOverflow:
      return {"stack-overflow", "an overflow of a thread's stack"};
    case kOutOfRange:
      return {"out-of-range", "an access outside shared or local memory"};
    case kInvalidAddressSpace:
      return {"invalid-address-space", "an instruction on the wrong kind of memory"};
    case kIllegalInstruction:
      return {"illegal-instruction", "an illegal instruction"};
    case kAssert:
      return {"assert", "a failed assert"};
    case kUnknown:
      break;
  }
  return {"", "an exception"};
}

std::string IndexText(const std::array<uint32_t, 3>& index) {
  return Cat('(', index[0], ',', index[1], ',', index[2], ')');
}

// The GPU lays most exceptions on all the threads of a warp.
std::string ThreadText(const diagnose::GpuEvidence& gpu) {
  if (!gpu.block || gpu.threads.empty()) return {};
  const std::string first = IndexText(gpu.threads.front());
  return Cat(", in block ", IndexText(*gpu.block),
             gpu.threads.size() == 1
                 ? ", thread " + first
                 : Cat(", among threads ", first, " to ", IndexText(gpu.threads.back())));
}

std::string StackAdvice(uint32_t limit) {
  return Cat("A thread's stack ", limit != 0 ? "had " + HumanBytes(limit) : "has 1 KiB by default",
             ". Recurse less, or raise it with cudaDeviceSetLimit(cudaLimitStackSize, bytes).");
}

std::string SharedAdvice(const diagnose::FaultFinding& fault) {
  constexpr std::string_view kCheck = "the kernel's shared indices against ";
  if (fault.kernel_proof == diagnose::Proof::kNone || !fault.gpu.static_shared_bytes) {
    return Cat("Check ", kCheck, "the shared memory that its launch asks for.");
  }
  const log::Event& launch = fault.suspects[0].calls.shown;
  return Cat("Launch ", launch.launch, " had ", HumanBytes(launch.bytes), " of dynamic and ",
             HumanBytes(*fault.gpu.static_shared_bytes), " of static shared memory: check ", kCheck,
             "that.");
}

// Empty unless the faulting address is explained by a fence.
std::string FenceAdvice(const diagnose::FaultFinding& fault) {
  constexpr uint64_t kLittle = 4096;
  if (fault.places.empty()) return {};
  const diagnose::Place& place = fault.places[0];
  if ((place.where.block.flags & log::kFenced) == 0) return {};
  if (place.kind == diagnose::Place::Kind::kFreed) {
    return "A fence caught this use after free: keep the block until its last use is queued.";
  }
  if (place.kind != diagnose::Place::Kind::kPast ||
      place.distance > place.where.block.bytes + kLittle)
    return {};
  const bool may_be_meant = fault.gpu.access == log::Access::kRead && place.distance < kLittle;
  return Cat("A fence caught this overrun: check the bounds or the mask of the kernel's last tile.",
             may_be_meant ? " If it is a library's kernel, which may read a little too far on "
                            "purpose, allow that with GPUGUARD_FENCE=slack:4K."
                          : "");
}

}  // namespace

std::string_view NameOf(Exception exception) { return WordsFor(exception).name; }

std::string_view NameOf(log::Access access) {
  constexpr std::string_view kNames[] = {"", "read", "write", "atomic"};
  return kNames[static_cast<size_t>(access)];
}

void WriteGpuEvidence(Document& out, const diagnose::GpuEvidence& gpu) {
  constexpr size_t kWidth = 200;
  if (const auto& failed = gpu.assertion) {
    out.Item("The assert `", Printable(Shorten(failed->condition, kWidth)), "` failed at ",
             Printable(BaseName(failed->file)), ':', failed->line, ThreadText(gpu), '.');
  } else if (gpu.offset || !gpu.site.empty() ||
             (gpu.exception != kUnknown && gpu.exception != kIllegalAddress)) {
    const std::string name = Printable(BareName(Demangle(gpu.kernel)));
    out.Item("The GPU reported ", WordsFor(gpu.exception).phrase,
             gpu.offset ? Cat(", at ", name, '+', Hex(*gpu.offset)) : "", ThreadText(gpu), '.');
    std::string_view label = "faulted at";
    for (const log::KernelFrame& frame : gpu.site) {
      if (frame.file.empty()) continue;
      out.Field(std::exchange(label, "inlined at"), Printable(BaseName(frame.file)), ':',
                frame.line, " in ", Printable(ShortName(Demangle(frame.function), kWidth)));
    }
  }
  if (!gpu.dump.empty()) out.Item("Core dump: ", Printable(ShellQuote(gpu.dump)));
}

std::vector<std::string> AdviceOn(const diagnose::FaultFinding& fault) {
  const Advice by_code = AdviceOn(fault.reporter.vendor, fault.reporter.status);
  std::vector<std::string> advice(by_code.begin(), by_code.end());
  if (advice.empty()) return advice;
  if (std::string fence = FenceAdvice(fault); !fence.empty()) advice[0] = std::move(fence);
  if (fault.gpu.exception == kStackOverflow) advice[0] = StackAdvice(fault.gpu.stack_limit);
  if (fault.gpu.exception == kSharedOutOfRange) advice[0] = SharedAdvice(fault);
  if (fault.gpu.exception == kOutOfRange) {
    advice[0] = "Check the indices of its shared and local arrays, and how deep it recurses.";
  }
  if (fault.gpu.exception == kAssert) {
    advice[0] =
        "Look at what that kernel was given; in PyTorch, often an index or label out of range.";
  }
  return advice;
}

}  // namespace gpuguard::render
