#pragma once

#include <link.h>

#include <span>
#include <string_view>

namespace gpuguard {

struct Redirection {
  std::string_view name;
  void* replacement;
};

// Sends one library's calls to the named functions elsewhere; other libraries are not affected.
// The library must not be making those calls meanwhile.
bool RedirectImports(const link_map& library, std::span<const Redirection> redirections);

// Changes a pointer that the loader has relocated, in one store, so that it may be in use.
void OverwritePointer(uintptr_t slot, const void* replacement);

}  // namespace gpuguard
