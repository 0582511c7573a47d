#pragma once

#include <string_view>

#include "guard/call.h"
#include "log/heap.h"
#include "log/mistake.h"

// Remembers who initialised each vendor's library. It needs no log, and a forked child inherits it.
namespace gpuguard::guard {

bool IsInitialised(log::Vendor vendor) noexcept;
// Whether an ancestor initialised it before the fork.
bool IsInherited(log::Vendor vendor) noexcept;

// `call` has succeeded. Only the first counts. `api` is what the program itself called.
void NoteInitialisation(const Call& call, std::string_view api);
// Only if IsInherited.
log::Mistake ForkAfterInit(log::HeapWriter& heap, const log::Event& failed);

}  // namespace gpuguard::guard
