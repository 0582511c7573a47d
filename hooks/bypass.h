#pragma once

namespace gpuguard::hooks {

// Notes a blind spot for each library whose imports are bound past us, as with RTLD_DEEPBIND.
void FindBypasses() noexcept;

// Our dlsym was asked for a hooked name, so any wrapper in front of it passes such names on.
void NoteDlsymReached() noexcept;

}  // namespace gpuguard::hooks
