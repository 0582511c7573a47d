#pragma once

#include <cstdint>

namespace gpuguard::sim::hsa {

// Where the bytes behind a GPU's address really are. Only locked memory has two addresses.
uintptr_t ToHostAddress(uintptr_t address);

}  // namespace gpuguard::sim::hsa
