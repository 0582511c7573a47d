#pragma once

#include <initializer_list>

#include "tests/sim/driver/context.h"
#include "tests/sim/model/memory.h"

namespace gpuguard::sim {

// In the current context.
uintptr_t AllocateBlock(MemoryKind kind, size_t size);
void AdoptBlock(MemoryKind kind, uintptr_t base, size_t size, CUresult if_taken);

// The live block that starts at `base`, which must be of one of these kinds.
Block BlockAt(uintptr_t base, std::initializer_list<MemoryKind> kinds);
// Takes the block from its context, which it returns; null if it belonged to none.
CUcontext Disown(uintptr_t base);
// Waits for the device first, as hardware does.
void FreeBlock(uintptr_t base, std::initializer_list<MemoryKind> kinds);

}  // namespace gpuguard::sim
