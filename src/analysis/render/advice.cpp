#include "analysis/render/advice.h"

#include "base/status.h"
#include "base/text.h"

namespace gpuguard::render {

Advice AdviceOn(Vendor vendor, int status) {
  const bool hip = vendor == Vendor::kHip;
  constexpr std::string_view kContextLost =
      "The context is lost: more memory, a retry or a device reset will not help.";
  constexpr std::string_view kNotTheCode =
      "Changing the program will not help, nor will a retry on this GPU: move the job.";
  constexpr std::string_view kSameAgain = "A retry or more GPU memory will not help.";
  if (FindError(vendor, status) == nullptr) return {};
  switch (status) {
    case kUnloading:
      return {"Harmless: the process was exiting, and the driver frees everything anyway.",
              "To be rid of it, release GPU objects before main returns, not from a global."};
    case 9:
      return {"Look for a grid or block of 0, as from empty input, or over 1,024 threads a block.",
              kSameAgain};
    case 34:
      return {"Take the toolkit's stubs folder out of LD_LIBRARY_PATH: it is for linking only."};
    case 35:
      return {"Install a newer driver, or use an older toolkit. In a container, pass the GPU in.",
              "Installing the toolkit again will not help."};
    case 46:
      return {"Another process may hold the GPU in exclusive mode; nvidia-smi shows it."};
    case 100:
    case 101:
      return {
          hip ? "Check HIP_VISIBLE_DEVICES, which renumbers GPUs from 0, and access to /dev/kfd."
              : "Check CUDA_VISIBLE_DEVICES, which renumbers GPUs from 0."};
    case 98:
    case 200:
    case 209:
      return {hip ? "Build that library for this GPU (--offload-arch), or install a build that is."
                  : "Build that library for this GPU (-arch, TORCH_CUDA_ARCH_LIST), or install a "
                    "build that is.",
              kSameAgain};
    case 218:
    case 222:
      return {hip ? "Build the kernel again, for this GPU and this ROCm."
                  : "The driver could not compile the PTX: update it, or build for this very GPU.",
              kSameAgain};
    case 214:
      return {
          hip ? "Have the GPU's memory checked: dmesg and rocm-smi --showrasinfo have the counts."
              : "Have the GPU's memory checked: see the Xid in dmesg, and nvidia-smi -q -d ECC.",
          kNotTheCode};
    case 220:
      return {"Have this GPU's links and peers checked: see dmesg, and nvidia-smi nvlink -e.",
              kNotTheCode};
    case 226:
      return {"Look for an Xid in dmesg: it is the hardware, or a bad access to a peer's memory.",
              kContextLost};
    case 400:
    case 709:
      return {"A stream, event or kernel is another GPU's, or went with a destroy or a reset."};
    case 700:
      return {"Check the kernel's indices against its sizes, and that its buffers are still live.",
              kContextLost};
    case 701:
      return {
          "Use fewer threads a block, or fewer registers (__launch_bounds__); debug builds "
          "use more.",
          kSameAgain};
    case 702:
      return {"A watchdog ended a long kernel: split it up, or use a GPU that drives no display.",
              kContextLost};
    case 710:
      return {
          "The assert's own text is on stderr; in PyTorch it is mostly an index or label out "
          "of range.",
          kContextLost};
    case 714:
      return {
          "Look for deep recursion or an overrun of a local array; cudaLimitStackSize is the "
          "limit.",
          kContextLost};
    case 715:
      return {
          "Check that the kernel was built for this GPU, and its use of barriers and function "
          "pointers.",
          kContextLost};
    case 716:
      return {
          "Look for a pointer cast to a wider type, such as float4, at an offset that is no "
          "multiple of it.",
          kContextLost};
    case 717:
      return {
          "Look for an atomic or inline PTX on the wrong kind of memory, such as a local "
          "variable.",
          kContextLost};
    case 718:
      return {"Look for a bad function pointer, or a virtual call on an object made on the host.",
              kContextLost};
    case 719:
      return {"Look for a trap or abort in the kernel, or an overrun of shared memory.",
              kContextLost};
    case 720:
      return {"All its blocks must be resident at once: size the grid by the occupancy query.",
              kSameAgain};
    case 721:
      return {"The kernel must free all its tensor memory, on every path, before it exits.",
              kContextLost};
    case 802:
      return {"On an NVSwitch system, start a fabric manager of the driver's version."};
    case 803:
      return {"Make libcuda match the kernel module: reboot after an update, or drop cuda-compat."};
    case 810:
      return {"The MPS server ended this client; its log says why. No kernel here need be wrong.",
              kContextLost};
    case 900:
    case 907:
      return {
          "Move allocations, frees, waits and queries (.item() too) out of the capture, or "
          "warm up first."};
    case 902:
    case 905:
      return {"During a capture, wait only for events that were recorded in that capture."};
    case kCaptureUnmatched:
    case kCaptureWrongThread:
      return {"End a capture on the stream, and the thread, that began it."};
    case 904:
      return {"Before the capture ends, its first stream must wait for each one that joined it."};
    case 906:
      return {"Use an Async call on the captured stream, or capture on a non-blocking stream."};
    case 911:
      return {"Look at the device that signals this one, such as a camera or a network card.",
              kContextLost};
    case 999:
      return {"Look in dmesg: it is often the driver or the GPU, and sometimes a kernel."};
    default:
      return {};
  }
}

Advice AdviceOn(const diagnose::MisuseFinding& finding) {
  const log::Misuse& misuse = finding.misuse;
  const log::Event& cause = misuse.cause;
  const bool hip = cause.vendor == Vendor::kHip;
  switch (misuse.kind) {
    case log::MisuseKind::kStaleError:
      return {hip ? "Check the call that left it; if it may fail, follow it with hipGetLastError."
                  : "Check the call that left it; if it may fail, follow it with cudaGetLastError.",
              "The context is fine. Blocking launches or more syncs will not help."};
    case log::MisuseKind::kFailedLaunch: {
      constexpr std::string_view kNoSync = "A sync will not report this: check after the launch.";
      if (cause.status == kOutOfMemory) {
        return {"Its code and local memory need room too: leave some GPU memory free.", kNoSync};
      }
      // The driver says 1 for a bad shape, and HIP says 719 for one above the launch bounds.
      if (cause.op == Op::kLaunch && (cause.status == 1 || cause.status == 719)) {
        return {"Check the grid, the block and the shared memory against the kernel's limits.",
                kNoSync};
      }
      const Advice advice = AdviceOn(cause.vendor, cause.status);
      return advice.empty() ? Advice{kNoSync} : advice;
    }
    case log::MisuseKind::kSpoiledCapture: {
      constexpr std::string_view kNoClearing =
          "Clearing the error will not help: the capture must be ended, and begun again.";
      if (cause.api == log::kNone) {
        return {"Look for a library that loads code or sets itself up; warm it up first.",
                kNoClearing};
      }
      if (cause.status == 900 && cause.thread != misuse.context.thread &&
          cause.op != Op::kDeviceSync && (cause.flags & log::kCaptured) == 0) {
        return {
            "Pause that thread, or capture in thread-local mode (PyTorch: "
            "capture_error_mode=\"thread_local\").",
            kNoClearing};
      }
      const Advice advice = AdviceOn(cause.vendor, cause.status);
      return {advice.empty() ? "Mend that call: a failure spoils a capture too." : advice[0],
              kNoClearing};
    }
    case log::MisuseKind::kForkAfterInit:
      return {
          "Move that call after the fork, or spawn the child (in Python, start method "
          "\"spawn\").",
          "Nothing in the child will help: not a retry, a device reset or another GPU."};
    default:
      return {};
  }
}

// The outermost library is the one whose error the program sees.
const MaskingLibrary* MaskingLibraryOf(const log::Oom& oom, SiteNamer& namer) {
  if (oom.outcome == log::OomOutcome::kThrown || oom.outcome == log::OomOutcome::kHandlerThrew) {
    return nullptr;
  }
  const MaskingLibrary* outermost = nullptr;
  for (const log::NativeFrame& frame : namer.heap().Native(oom.call.site.native).frames) {
    const auto* found = frame.module ? FindMaskingLibrary(frame.module->path, "") : nullptr;
    if (found != nullptr) outermost = found;
  }
  if (outermost != nullptr || oom.call.site.python != log::kNone) return outermost;
  // Function names cost debug information, which Python's frameworks have gigabytes of.
  for (const NamedFrame& frame : namer.Native(oom.call.site.native).frames) {
    if (const auto* found = FindMaskingLibrary("", frame.source.function)) outermost = found;
  }
  return outermost;
}

Explanation Explain(const log::Oom& oom, const log::HeapView& heap) {
  constexpr std::string_view kCatchIt =
      "Catch gpuguard::OutOfMemory around the call to get an exception.";
  constexpr std::string_view kToReturn = "GPUGUARD_OOM=return gives the error code instead.";
  const auto returned = [](std::string_view why) {
    return Cat("Returned the error code: ", why, '.');
  };
  using enum log::OomOutcome;
  switch (oom.outcome) {
    case kThrown:
      return {"thrown", "Threw gpuguard::OutOfMemory; the context is usable.", kToReturn};
    case kHandlerThrew:
      return {"handler-threw", "The program's OOM handler threw; the context is usable.",
              kToReturn};
    case kModeReturn:
      return {"mode-return", returned("GPUGUARD_OOM=return is set"),
              "Unset it to get an exception where one would be caught."};
    case kPinned:
      return {"pinned", returned("programs often fall back from pinned host memory"),
              "GPUGUARD_OOM=throw throws for it too."};
    case kGenericHandler:
      return {
          "generic-handler", returned("the first handler does not name gpuguard::OutOfMemory"),
          "For an exception at the allocation, catch that type first, or set GPUGUARD_OOM=throw."};
    case kNoHandler:
      return {"no-handler", returned("nothing would catch an exception"), kCatchIt};
    case kNoexcept:
      return {"noexcept", returned("an exception would reach a noexcept function"),
              "Catch gpuguard::OutOfMemory inside that function to get an exception."};
    case kInterpreter:
      return {"interpreter",
              returned("an exception would reach an interpreter or another language"),
              "Check the code there, or catch gpuguard::OutOfMemory in native code beneath it."};
    case kInFlight:
      return {"in-flight", returned("another exception is in flight"),
              "Check the code in destructors; no setting changes this."};
    case kCallerRecovers:
      return {"caller-recovers",
              returned(Cat(Printable(heap.Text(oom.detail)), " deals with it by itself")),
              "Catch that library's own error; no setting changes this."};
    case kBeneathRuntime:
      return {"beneath-runtime", returned("the call came through a vendor's runtime or library"),
              "For an exception in your own code, do not strip it, or link with -cudart shared or "
              "gpuguard-relink."};
    case kNoCxxRuntime:
      return {"no-cxx-runtime", returned("the handler's C++ runtime is linked statically"),
              "Link libstdc++ dynamically to get an exception."};
    case kAllocatorLimit:
      return {"allocator-limit",
              "The driver refused nothing: PyTorch stopped at a limit of its own.",
              "See torch.cuda.set_per_process_memory_fraction()."};
    case kNoAllocation:
      return {"no-allocation", returned("only allocation calls can throw"),
              "The driver needs free memory of its own, for code, stacks, streams and graphs."};
  }
  return {"unknown", returned("the log does not say why"), ""};
}

}  // namespace gpuguard::render
