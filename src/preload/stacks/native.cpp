#include "preload/stacks/native.h"

#include <unwind.h>

#include <algorithm>

#include "base/forks.h"
#include "base/loader.h"
#include "preload/stacks/walk.h"

namespace gpuguard::stacks {
namespace {

// It follows every register, but takes microseconds a frame and does not check what it reads.
size_t CaptureWithLibgcc(uintptr_t caller, std::span<uintptr_t> out) {
  // Before GCC 12 and glibc 2.35 it calls dl_iterate_phdr for every frame.
  if (LoaderIsStuck()) return 0;
  const ForkDelay delay;
  struct Trace {
    uintptr_t caller;
    std::span<uintptr_t> out;
    size_t count = 0;
    size_t skipped = 0;
  } trace{caller, out};
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* data) {
        Trace& trace = *static_cast<Trace*>(data);
        const uintptr_t address = _Unwind_GetIP(context);
        if (address == 0) return _URC_END_OF_STACK;
        if (trace.count == 0 && address != trace.caller) {
          return ++trace.skipped < kMostSkippedFrames ? _URC_NO_REASON : _URC_END_OF_STACK;
        }
        trace.out[trace.count++] = address;
        return trace.count < trace.out.size() ? _URC_NO_REASON : _URC_END_OF_STACK;
      },
      &trace);
  return trace.count;
}

}  // namespace

[[gnu::noinline]] size_t CaptureNative(uintptr_t caller, std::span<uintptr_t> out) noexcept {
  if (out.empty()) return 0;
  const Origin origin{reinterpret_cast<uintptr_t>(__builtin_frame_address(0)),
                      reinterpret_cast<uintptr_t>(__builtin_dwarf_cfa()), caller};
  size_t count = Walk(origin, out, nullptr);
  if (count == 0) count = CaptureWithLibgcc(caller, out);
  out[0] = caller;
  return std::max<size_t>(count, 1);
}

}  // namespace gpuguard::stacks
