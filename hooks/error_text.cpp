// The runtimes' functions that put an error into words. A program that calls one has noticed the
// error. They return no status, so no table can hold them. A name stays as it is, since programs
// compare it.

#include "hooks/provider.h"
#include "hooks/table.h"
#include "preload/engine/engine.h"

namespace gpuguard::hooks {
namespace {

const char* ErrorText(Vendor vendor, const Export& symbol, const void* caller, int error,
                      bool is_name) {
  preload::AfterErrorText(error);
  void* real = Resolve(symbol, reinterpret_cast<uintptr_t>(caller));
  if (real == nullptr) return "";
  const char* text = reinterpret_cast<const char* (*)(int)>(real)(error);
  return is_name ? text : preload::WithVerdict(vendor, error, text);
}

}  // namespace

#define DEFINE_VERSION(index, version, name, vendor, is_name)                                    \
  static constinit Bindings bindings_##name##index;                                              \
  asm(".symver gpuguard_hook_" #name #index ", " #name "@" version);                             \
  extern "C" [[gnu::visibility("default")]] const char* gpuguard_hook_##name##index(int error) { \
    return ErrorText(Vendor::vendor, {#name, version, &bindings_##name##index},                  \
                     __builtin_return_address(0), error, is_name);                               \
  }
#define TEXT_HOOK(name, vendor, versions, is_name) versions(DEFINE_VERSION, name, vendor, is_name)

TEXT_HOOK(cudaGetErrorName, kCuda, CUDA_ALL, true)
TEXT_HOOK(cudaGetErrorString, kCuda, CUDA_ALL, false)
TEXT_HOOK(hipGetErrorName, kHip, HIP_4_2, true)
TEXT_HOOK(hipGetErrorString, kHip, HIP_4_2, false)

}  // namespace gpuguard::hooks
