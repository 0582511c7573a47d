#include "hooks/cuda/driver_watch.h"

#include <sys/ioctl.h>

#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "base/dynamic_section.h"
#include "base/imports.h"
#include "base/loader.h"
#include "hooks/cuda/rm_abi.h"
#include "hooks/scope.h"
#include "preload/engine/engine.h"
#include "preload/record/gpu_report.h"

// The stand-ins run beneath libcuda, under its locks and on its threads, which may be cancelled.
// So they allocate nothing, and have no cleanups.
namespace gpuguard::hooks {
namespace {

using IoctlFunction = int (*)(int, unsigned long, ...);  // NOLINT(google-runtime-int)
// What libcuda would have called without us.
constinit std::atomic<IoctlFunction> next_ioctl = ioctl;

log::Access AccessOf(uint32_t access) {
  if (access == rm::kRead) return log::Access::kRead;
  if (access == rm::kWrite) return log::Access::kWrite;
  return access == rm::kAtomic || access == rm::kWeakAtomic ? log::Access::kAtomic
                                                            : log::Access::kUnknown;
}

// The one request that is our own. It goes to the object that libcuda has just asked.
void AskForAddress(int device, const rm::Control& asked) {
  rm::MmuFaults reply{};
  rm::Control query{
      asked.client, asked.object, rm::MmuFaults::kCommand, 0, &reply, sizeof reply, 0};
  if (next_ioctl.load()(device, rm::kControlRequest, &query) == 0 && query.status == 0 &&
      reply.count != 0) {
    preload::NoteFaultingPage(reply.faults[0].page, AccessOf(reply.faults[0].access));
  }
}

void Overhear(int device, const rm::Control& control) {
  if (control.command != rm::SmErrorStates::kCommand || control.status != 0 ||
      control.size != sizeof(rm::SmErrorStates) || !preload::IsEnabled()) {
    return;
  }
  const auto& reply = *static_cast<const rm::SmErrorStates*>(control.parameters);
  for (size_t sm = 0; sm < reply.count && sm < reply.states.size(); ++sm) {
    const rm::SmErrorState& state = reply.states[sm];
    if (state.warp_error != 0) preload::NoteWarpError({state.warp_error, state.pc, state.address});
  }
  if (reply.has_mmu_fault != 0 && !preload::KnowsFaultingPage()) AskForAddress(device, control);
}

int Ioctl(int device, unsigned long request, void* argument) {  // NOLINT(google-runtime-int)
  const int result = next_ioctl.load()(device, request, argument);
  if (result == 0 && static_cast<uint32_t>(request) == rm::kControlRequest) {
    const int saved_errno = errno;
    Overhear(device, *static_cast<const rm::Control*>(argument));
    errno = saved_errno;
  }
  return result;
}

// libcuda prints a failed assert with this, in a dozen pieces.
int Vfprintf(FILE* stream, const char* format, va_list arguments) {
  if (stream == stderr) {
    va_list copy;
    va_copy(copy, arguments);
    preload::NoteDriverOutput(format, copy);
    va_end(copy);
  }
  return std::vfprintf(stream, format, arguments);
}

// A slot that is yet to be bound leads back into its own library.
void KeepBinding(const link_map& driver) {
  const DynamicSection dynamic(driver);
  const auto library = ObjectAt(reinterpret_cast<uintptr_t>(driver.l_ld));
  for (const auto table : dynamic.Relocations()) {
    for (const Elf64_Rela& relocation : table) {
      if (std::strcmp(dynamic.NameOf(relocation), "ioctl") != 0) continue;
      const uintptr_t bound = *reinterpret_cast<uintptr_t*>(driver.l_addr + relocation.r_offset);
      if (library && !library->Maps(bound)) next_ioctl = reinterpret_cast<IoctlFunction>(bound);
    }
  }
}

}  // namespace

void WatchDriver(const void* anchor) {
  const Redirection ours[] = {{"ioctl", reinterpret_cast<void*>(Ioctl)},
                              {"vfprintf", reinterpret_cast<void*>(Vfprintf)}};
  const link_map* driver = AskObjects([&](const Objects& objects) -> const link_map* {
    const auto place = objects.Holding(anchor);
    return place ? &objects[*place] : nullptr;
  });
  // In a program that has the driver's functions in itself, these would be the host's calls too.
  if (driver == nullptr || DynamicSection(*driver).Soname() != "libcuda.so.1") return;
  KeepBinding(*driver);
  RedirectImports(*driver, ours);
}

}  // namespace gpuguard::hooks
