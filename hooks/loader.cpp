// The hooks on the loader itself: dlsym, dlerror and dlclose. dlopen is left alone, because it
// searches by its caller's paths.

#include "callsite/loader.h"

#include <dlfcn.h>

#include <atomic>
#include <cerrno>

#include "callsite/native.h"
#include "guard/engine.h"
#include "hooks/early.h"
#include "hooks/library.h"
#include "hooks/lookup.h"
#include "hooks/provider.h"
#include "support/dl_error.h"
#include "unwind/module.h"

namespace gpuguard::hooks {
namespace {

// Either a function for the stub to jump to, or the answer.
struct Route {
  Dlsym jump;
  void* answer;
};

void* Absent(void* /*handle*/, const char* name) { return Lookup(RTLD_NEXT, name); }

[[gnu::noinline]] Route RouteVendorName(void* handle, const char* name, uintptr_t caller) noexcept {
  const Row* row = FindRow(name);
  if (row == nullptr) return {NextDlsym(), nullptr};
  // The driver's names have no versions, so ours can be found where there is no driver at all.
  const bool ours_is_visible = row->api.layer == guard::Layer::kDriver;
  if (handle == RTLD_NEXT) {
    const bool absent = ours_is_visible && InAnyLibrary(name, "") == nullptr;
    return {absent ? Absent : NextDlsym(), nullptr};
  }

  void* found = Lookup(handle, name);
  if (IsOurs(found) || (found == nullptr && handle == RTLD_DEFAULT)) {
    const bool was_ours = found != nullptr;
    found = AsCallerSees(name, "", handle == RTLD_DEFAULT ? caller : 0);
    if (found == nullptr && was_ours) return {Absent, nullptr};
  }
  if (found == nullptr) return {NextDlsym(), nullptr};
  if (guard::IsEnabled()) found = WrapSymbol(name, found);
  dlerror();
  return {nullptr, found};
}

GPUGUARD_EARLY bool MayBeVendorName(const char* name) {
  if (name[0] == '_' && name[1] == '_') name += 2;
  if (name[0] == '_' && name[1] == 'Z' && name[2] == '2' && name[3] == '4') name += 4;
  return (name[0] == 'c' && name[1] == 'u') || (name[0] == 'h' && name[1] == 'i' && name[2] == 'p');
}

using Dlerror = char* (*)();

// Not found by dlsym, which would discard the very message that is asked for.
Dlerror GlibcDlerror() {
  static constinit std::atomic<uintptr_t> found = 0;
  if (found == 0) {
    if (const auto glibc = unwind::Module::Exporting("dlinfo")) found = glibc->Export("dlerror");
  }
  return reinterpret_cast<Dlerror>(found.load());
}

// The search takes a lock that a later fork may leave held.
[[gnu::constructor]] void FindDlerrorEarly() { GlibcDlerror(); }

}  // namespace

extern "C" [[gnu::used, gnu::visibility("hidden")]] GPUGUARD_EARLY Route
gpuguard_route_dlsym(void* handle, const char* name, uintptr_t caller) {
  if (name == nullptr || !MayBeVendorName(name)) return {NextDlsym(), nullptr};
  const int saved_errno = errno;
  const Route route = RouteVendorName(handle, name, caller);
  errno = saved_errno;
  return route;
}

extern "C" [[gnu::visibility("default")]] int dlclose(void* handle) noexcept {
  const uint64_t before = callsite::LoaderStamp();
  const int result = NextDlclose(handle);
  if (callsite::LoaderStamp() != before) callsite::ForgetUnloadedCode();
  return result;
}

extern "C" [[gnu::visibility("default")]] char* dlerror() noexcept {
  return RestoreDlError(GlibcDlerror()());
}

}  // namespace gpuguard::hooks

// The loader judges RTLD_NEXT and RTLD_DEFAULT by the return address, so ours must not come
// between.
#if defined(__x86_64__)
#define DLSYM_STUB                                                                      \
  "endbr64\n sub $24, %rsp\n .cfi_adjust_cfa_offset 24\n"                               \
  "mov %rdi, (%rsp)\n mov %rsi, 8(%rsp)\n mov 24(%rsp), %rdx\n"                         \
  "call gpuguard_route_dlsym\n"                                                         \
  "mov (%rsp), %rdi\n mov 8(%rsp), %rsi\n add $24, %rsp\n .cfi_adjust_cfa_offset -24\n" \
  "test %rax, %rax\n jz 1f\n jmp *%rax\n"                                               \
  "1: mov %rdx, %rax\n ret\n"
#elif defined(__aarch64__)
#define DLSYM_STUB                                                                       \
  "hint 34\n stp x0, x1, [sp, -32]!\n .cfi_def_cfa_offset 32\n"                          \
  "str x30, [sp, 16]\n .cfi_offset 30, -16\n mov x2, x30\n"                              \
  "bl gpuguard_route_dlsym\n mov x16, x0\n mov x17, x1\n"                                \
  "ldr x30, [sp, 16]\n .cfi_restore 30\n ldp x0, x1, [sp], 32\n .cfi_def_cfa_offset 0\n" \
  "cbz x16, 1f\n br x16\n"                                                               \
  "1: mov x0, x17\n ret\n"
#endif

asm(".pushsection .text\n .p2align 4\n .globl dlsym\n .type dlsym, %function\n"
    "dlsym: .cfi_startproc\n" DLSYM_STUB ".cfi_endproc\n .size dlsym, . - dlsym\n .popsection");
