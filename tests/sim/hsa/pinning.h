#pragma once

#include <cstddef>
#include <cstdint>

namespace gpuguard::sim::hsa {

// Where the bytes behind a GPU's address really are. Only locked memory has two addresses.
uintptr_t ToHostAddress(uintptr_t address);

// Zeroed memory for what the runtime lets a GPU reach, to be freed with std::free. As in ROCr, it
// shares no page with the program's data: such a page could not be locked, since blocks may not
// overlap.
void* AllocateWholePages(size_t bytes);

}  // namespace gpuguard::sim::hsa
