#include "analysis/symbols/private_libdw.h"

#include <dlfcn.h>

#include <atomic>
#include <memory>

#include "base/bundled.h"
#include "base/dl_error.h"
#include "base/forks.h"
#include "base/loader.h"

namespace gpuguard::symbols {

// No guarded static: a child that was forked during its initialisation would wait for ever.
const Libdw* LoadLibdw() {
  static constinit std::atomic<const Libdw*> loaded = nullptr;
  if (loaded != nullptr || !CanLoadLibraries()) return loaded;
  const ForkDelay delay;
  const DlErrorKeeper keeper;
  void* library = OpenBundled(kBundledLibdw);
  // Its symbols are renamed, or it would bind to the other libelf that ROCm brings along.
  const bool renamed = library != nullptr;
  if (!renamed) library = dlopen("libdw.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return nullptr;

  auto functions = std::make_unique<Libdw>();
  bool complete = true;
#define GPUGUARD_FIND(name)                                                                    \
  functions->name =                                                                            \
      reinterpret_cast<decltype(&::name)>(dlsym(library, renamed ? "bundled_" #name : #name)); \
  complete = complete && functions->name != nullptr;
  GPUGUARD_LIBDW_FUNCTIONS(GPUGUARD_FIND)
#undef GPUGUARD_FIND

  const Libdw* none = nullptr;
  if (complete && loaded.compare_exchange_strong(none, functions.get())) return functions.release();
  dlclose(library);
  return loaded;
}

}  // namespace gpuguard::symbols
