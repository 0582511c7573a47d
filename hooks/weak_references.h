#pragma once

#include <link.h>

namespace gpuguard::hooks {

// The driver's names have no versions, so a weak reference to one binds to our export even where
// there is no driver. This makes such references null again, in a library that has just been opened
// and in those that came after it. The program's own are seen to at start-up.
void ClearWeakReferences(const link_map& library) noexcept;

}  // namespace gpuguard::hooks
