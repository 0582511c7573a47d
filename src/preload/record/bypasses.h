#pragma once

// When to look for libraries that call a vendor past our hooks. The hooks know how.
namespace gpuguard::preload {

void SetBypassFinder(void (*find)()) noexcept;

// Lazy binding shows a bypass only once it has been used, so this is for when it matters most.
void CheckForBypasses() noexcept;
// Cheap unless a library has come or gone since the last time.
void CheckForBypassesIfNewCode() noexcept;

}  // namespace gpuguard::preload
