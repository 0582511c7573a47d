#include "preload/stacks/native.h"

#include <alloca.h>
#include <unwind.h>

#include <algorithm>

#include "base/forks.h"
#include "base/loader.h"
#include "preload/stacks/private_libunwind.h"

namespace gpuguard::stacks {
namespace {

// Room for the frames between the unwinder and `caller`, which are dropped.
constexpr size_t kOwnFrames = 32;
// Bounds our use of the host's stack.
constexpr size_t kMaxFrames = 512;

// libunwind 1.6 stops at a return address that carries a pointer authentication code.
bool IsSigned([[maybe_unused]] uintptr_t address) {
#if defined(__aarch64__)
  return address >> 48 != 0;
#else
  return false;
#endif
}

size_t CaptureWithLibunwind(uintptr_t caller, std::span<uintptr_t> out) {
  const size_t room = out.size() + kOwnFrames;
  auto* frames = static_cast<uintptr_t*>(alloca(room * sizeof(uintptr_t)));
  uintptr_t* end = frames + libunwind::Backtrace({frames, room});
  uintptr_t* first = std::find(frames, end, caller);
  const size_t count = std::min<size_t>(end - first, out.size());
  std::copy_n(first, count, out.begin());
  return count;
}

size_t CaptureWithCompiler(uintptr_t caller, std::span<uintptr_t> out) {
  // Before GCC 12 and glibc 2.35 it calls dl_iterate_phdr for every frame.
  if (LoaderIsStuck()) return 0;
  const ForkDelay delay;
  struct Walk {
    uintptr_t caller;
    std::span<uintptr_t> out;
    size_t count = 0;
    size_t skipped = 0;
  } walk{caller, out};
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* data) {
        Walk& walk = *static_cast<Walk*>(data);
        const uintptr_t address = _Unwind_GetIP(context);
        if (address == 0) return _URC_END_OF_STACK;
        if (walk.count == 0 && address != walk.caller) {
          return ++walk.skipped < kMaxFrames ? _URC_NO_REASON : _URC_END_OF_STACK;
        }
        walk.out[walk.count++] = address;
        return walk.count < walk.out.size() ? _URC_NO_REASON : _URC_END_OF_STACK;
      },
      &walk);
  return walk.count;
}

}  // namespace

size_t CaptureNative(uintptr_t caller, std::span<uintptr_t> out) noexcept {
  if (out.empty()) return 0;
  out = out.first(std::min(out.size(), kMaxFrames));
  size_t count = libunwind::Available() ? CaptureWithLibunwind(caller, out) : 0;
  if (count == 0 || IsSigned(out[count - 1])) count = CaptureWithCompiler(caller, out);
  out[0] = caller;
  return std::max<size_t>(count, 1);
}

// While the loader is busy it is too early to say that it is missing.
bool UsesLibunwind() noexcept { return LoaderIsBusy() || libunwind::Available(); }

void ForgetUnloadedCode() noexcept { NoteUnload(); }

}  // namespace gpuguard::stacks
