#include "hooks/cuda/coredump.h"

#include <dlfcn.h>

#include <atomic>

#include "base/dl_error.h"
#include "base/forks.h"
#include "base/status.h"
#include "hooks/abi.h"
#include "hooks/cuda/mps.h"
#include "hooks/library.h"
#include "preload/engine/coredump.h"
#include "preload/record/host_thread.h"

namespace gpuguard::hooks {
namespace {

// CU_COREDUMP_LIGHTWEIGHT_FLAGS as of CUDA 13.0. Later releases add a flag to that name.
constexpr unsigned kSkipAllMemory = 47;

// The driver loads it for the first context, and writes no dump without it.
bool LoadDebugger() {
  const ForkDelay delay;
  const DlErrorKeeper keeper;
  return dlopen("libcudadebugger.so.1", RTLD_LAZY | RTLD_LOCAL) != nullptr;
}

// The abort is not skipped: the driver would then let waits succeed behind the fault.
std::string Arm(const void* init, const std::string& path) {
  if (IsUnderMps(init, 0)) return "under MPS a dump stops every client";
  if (!LoadDebugger()) return "libcudadebugger.so.1, which comes with the driver, is missing";
  int (*set_attribute)(int, const void*, size_t*) = nullptr;
  BindBeside(init, "cuCoredumpSetAttributeGlobal", set_attribute);
  const auto set = [&](int attribute, const void* value, size_t size) {
    return set_attribute != nullptr ? set_attribute(attribute, value, &size) : kErrorNotSupported;
  };
  const unsigned flags = kSkipAllMemory;
  const bool on = true;
  int status = set(kDumpFlags, &flags, sizeof flags);
  if (status == kSuccess) status = set(kDumpFile, path.c_str(), path.size() + 1);
  if (status == kSuccess) status = set(kDumpOnException, &on, sizeof on);
  return status == kSuccess ? "" : "the driver refuses with " + ErrorName(Vendor::kCuda, status);
}

}  // namespace

void AfterCudaInit(const void* init) noexcept {
  static constinit std::atomic<bool> done = false;
  if (done.exchange(true)) return;
  preload::Shielded([init] {
    preload::ArmDumpIfWanted([init](const std::string& path) { return Arm(init, path); });
  });
}

}  // namespace gpuguard::hooks
