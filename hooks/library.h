#pragma once

#include <optional>

#include "base/dynamic_section.h"

// Plain dealings with the loader, past our own dlsym and dlclose.
namespace gpuguard::hooks {

using Dlsym = void* (*)(void*, const char*);

Dlsym GlibcDlsym();
// The dlsym that the host would have called without us, which may be another preload's.
Dlsym NextDlsym();
int NextDlclose(void* handle);

// Asks glibc itself, so it disturbs dlerror and waits for any dlopen. `version` is "" for the
// default one. RTLD_NEXT means after this library.
void* Lookup(void* handle, const char* name, const char* version = "");

// The rest leave dlerror alone, and wait for no dlopen.

// In a loaded library and its dependencies; never loads one. Null while it may still be loading.
void* LookupIn(const char* library, const char* name);
// In the library that holds `address`, and its dependencies.
void* LookupBeside(const void* address, const char* name);
template <class Function>
void BindBeside(const void* address, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(LookupBeside(address, name));
}
// Nothing unless `function` is what its own library exports under this name and version.
std::optional<Definition> AsExport(const void* function, const char* name, const char* version);

bool IsOurs(const void* address);
// Keeps the library that holds `address` loaded for good.
void Pin(const void* address);
// Does what Pin had to put off. Call it before anything is unloaded; it disturbs dlerror.
void FinishPinning();

}  // namespace gpuguard::hooks
