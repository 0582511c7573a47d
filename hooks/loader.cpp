// The hooks on the loader itself: dlsym, dlerror and dlclose. dlopen is left alone, because it
// searches by its caller's paths.

#include "base/loader.h"

#include <dlfcn.h>

#include <atomic>
#include <cerrno>
#include <cstdio>

#include "base/at_start.h"
#include "base/dl_error.h"
#include "hooks/bypass.h"
#include "hooks/early.h"
#include "hooks/library.h"
#include "hooks/lookup.h"
#include "hooks/provider.h"
#include "hooks/scope.h"
#include "hooks/weak_references.h"
#include "preload/engine/engine.h"
#include "preload/throw/module.h"

namespace gpuguard::hooks {
namespace {

// Either a function for the stub to jump to, or the answer.
struct Route {
  Dlsym jump;
  void* answer;
};

Route PassOn() { return {NextDlsym(), nullptr}; }

// Fails as glibc would have, had it not found our own export.
Route Refuse(void* handle, const char* name, uintptr_t caller) {
  const auto object = ObjectAt(caller);
  const char* asker = object ? object->name : "";
  if (handle != RTLD_DEFAULT && handle != RTLD_NEXT) asker = static_cast<link_map*>(handle)->l_name;
  char* message = nullptr;
  if (asprintf(&message, "%s: undefined symbol: %s",
               *asker != '\0' ? asker : program_invocation_name, name) >= 0) {
    SetDlError(message);
  }
  return {nullptr, nullptr};
}

bool InOneLibrary(const void* function, uintptr_t caller) {
  const auto object = ObjectAt(caller);
  return object && object->Maps(reinterpret_cast<uintptr_t>(function));
}

Route Answer(const Row& row, void* found, uintptr_t caller) {
  // What the driver finds in itself it may compare, or hand to a runtime through cuGetProcAddress.
  const bool own = row.api.layer == Layer::kDriver && InOneLibrary(found, caller);
  if (!own && preload::IsEnabled()) found = WrapSymbol(row.api.name, found);
  ClearDlError();
  return {nullptr, found};
}

enum class NextSearch { kElsewhere, kPassesUs, kUnseen };

NextSearch FollowNext(const char* name, uintptr_t caller) {
  return AskObjects([&](const Objects& objects) {
    const auto from = objects.Holding(reinterpret_cast<void*>(caller));
    if (!from) return NextSearch::kElsewhere;
    const auto defines = [&](size_t place) { return objects.Search({&place, 1}, name, ""); };
    if (*from >= objects.ours()) {
      // An interposer after us in the search order is called by our hook, which records the call.
      const bool seen = defines(*from) != nullptr || objects.Providers(name, "").empty();
      return seen ? NextSearch::kElsewhere : NextSearch::kUnseen;
    }
    for (size_t place = *from + 1; place < objects.ours(); ++place) {
      if (defines(place) != nullptr) return NextSearch::kElsewhere;
    }
    return NextSearch::kPassesUs;
  });
}

// Left to glibc, a search from in front of us would skip our versioned exports, and would find the
// others even where there is no driver.
Route RouteNext(const Row& row, uintptr_t caller) {
  const char* name = row.api.name;
  const NextSearch search = FollowNext(name, caller);
  if (search == NextSearch::kUnseen && IsOnlyView(row) && preload::IsEnabled()) {
    NoteUnseen(row.api.vendor, name, "with RTLD_NEXT");
  }
  if (search != NextSearch::kPassesUs) return PassOn();
  void* found = Lookup(RTLD_NEXT, name);
  return found != nullptr ? Answer(row, found, caller) : Refuse(RTLD_NEXT, name, caller);
}

[[gnu::noinline]] Route RouteVendorName(void* handle, const char* name, uintptr_t caller) noexcept {
  const Row* row = FindRow(name);
  if (row == nullptr) {
    if (preload::IsEnabled()) NoteIfUnknownForm(name);
    return PassOn();
  }
  NoteDlsymReached();
  if (handle == RTLD_NEXT) return RouteNext(*row, caller);

  void* found = NextDlsym()(handle, name);
  // The driver's names have no versions, so ours are found even where there is no driver.
  const bool was_ours = IsOurs(found);
  if (was_ours) found = Lookup(RTLD_NEXT, name);
  if (found == nullptr && handle == RTLD_DEFAULT) found = InLocalScope(name, "", caller);
  if (found != nullptr) return Answer(*row, found, caller);
  return was_ours ? Refuse(handle, name, caller) : PassOn();
}

GPUGUARD_EARLY bool MayBeVendorName(const char* name) {
  if (name[0] == '_' && name[1] == '_') name += 2;
  if (name[0] == '_' && name[1] == 'Z' && name[2] == '2' && name[3] == '4') name += 4;
  return (name[0] == 'c' && name[1] == 'u') || (name[0] == 'h' && name[1] == 'i' && name[2] == 'p');
}

// A program asks a library for a function between loading it and running it.
[[gnu::noinline]] void BeforeLibraryRuns(const link_map& library, std::string_view name) noexcept {
  const int saved_errno = errno;
  ClearWeakReferences(library);
  if (name.starts_with("PyInit_") && preload::IsEnabled()) UndoDlsymBypass(library);
  errno = saved_errno;
}

using Dlerror = char* (*)();

// Not found by dlsym, which would discard the very message that is asked for.
GPUGUARD_AT_START Dlerror GlibcDlerror() {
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
  if (name != nullptr && handle != RTLD_DEFAULT && handle != RTLD_NEXT) {
    BeforeLibraryRuns(*static_cast<link_map*>(handle), name);
  }
  if (name == nullptr || !MayBeVendorName(name)) return {NextDlsym(), nullptr};
  const int saved_errno = errno;
  const Route route = RouteVendorName(handle, name, caller);
  errno = saved_errno;
  return route;
}

extern "C" [[gnu::visibility("default")]] int dlclose(void* handle) noexcept {
  const int saved_errno = errno;
  FinishPinning();
  // A library that has bypassed us can be found out only while it is loaded.
  if (preload::IsEnabled()) FindBypasses();
  errno = saved_errno;
  const LoadCounts before = CountLoads();
  const int result = NextDlclose(handle);
  NoteDlclose(before);
  return result;
}

extern "C" [[gnu::visibility("default")]] char* dlerror() noexcept {
  return DeliverDlError(GlibcDlerror()());
}

}  // namespace gpuguard::hooks

// The loader resolves RTLD_NEXT and RTLD_DEFAULT relative to dlsym's return address, so the stub
// tail-jumps to it.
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
