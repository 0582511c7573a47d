// The runtimes' functions that put an error into words. A program that calls one has noticed the
// error. They return no status, so no table can hold them.

#include "hooks/provider.h"
#include "hooks/table.h"
#include "preload/engine/engine.h"

namespace gpuguard::hooks {
namespace {

const char* ErrorText(Export& symbol, const void* caller, int error) {
  preload::AfterErrorText(error);
  void* real = Resolve(symbol, reinterpret_cast<uintptr_t>(caller));
  return real != nullptr ? reinterpret_cast<const char* (*)(int)>(real)(error) : "";
}

}  // namespace

#define DEFINE_VERSION(index, version, name)                                                     \
  static constinit Export export_##name##index{&row_##name, version};                            \
  asm(".symver gpuguard_hook_" #name #index ", " #name "@" version);                             \
  extern "C" [[gnu::visibility("default")]] const char* gpuguard_hook_##name##index(int error) { \
    return ErrorText(export_##name##index, __builtin_return_address(0), error);                  \
  }
#define TEXT_HOOK(name, versions)                                       \
  static constinit Row row_##name{{#name, {}, {}, {}, {}}, {}, {}, {}}; \
  versions(DEFINE_VERSION, name)

TEXT_HOOK(cudaGetErrorName, CUDA_ALL)
TEXT_HOOK(cudaGetErrorString, CUDA_ALL)
TEXT_HOOK(hipGetErrorName, HIP_4_2)
TEXT_HOOK(hipGetErrorString, HIP_4_2)

}  // namespace gpuguard::hooks
