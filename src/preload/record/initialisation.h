#pragma once

#include <string_view>

#include "log/heap.h"
#include "log/misuse.h"
#include "model/call.h"

// Remembers who initialised each vendor's library. It needs no log, and a forked child inherits it.
namespace gpuguard::preload {

bool IsInitialised(Vendor vendor) noexcept;
// Whether an ancestor initialised it before the fork.
bool IsInherited(Vendor vendor) noexcept;

// `call` has succeeded. Only the first counts. `api` is what the program itself called.
void NoteInitialisation(const Call& call, std::string_view api);
// Only if IsInherited.
log::Misuse ForkAfterInit(log::HeapWriter& heap, const log::Event& failed);

}  // namespace gpuguard::preload
