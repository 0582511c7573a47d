#pragma once

#include <cstdint>

// Plain dealings with the loader, past our own dlsym and dlclose. All but the first two disturb
// dlerror: callers hold a DlErrorKeeper.
namespace gpuguard::hooks {

using Dlsym = void* (*)(void*, const char*);

// The dlsym that the host would have called without us.
Dlsym NextDlsym();
int NextDlclose(void* handle);

// `version` is "" for the default one. RTLD_NEXT means after this library.
void* Lookup(void* handle, const char* name, const char* version = "");
// In a loaded library and its dependencies; never loads one.
void* LookupIn(const char* path, const char* name, const char* version = "");
// In the library that holds `address`, and its dependencies.
void* LookupBeside(const void* address, const char* name, const char* version = "");
template <class Function>
void BindBeside(const void* address, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(LookupBeside(address, name));
}

bool IsOurs(const void* address);
// Keeps the library that holds `address` loaded for good.
void Pin(const void* address);
// Whether the function at `address` is exported with no symbol version.
bool IsUnversioned(const void* address);

}  // namespace gpuguard::hooks
