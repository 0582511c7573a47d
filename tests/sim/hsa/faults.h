#pragma once

#include <hsa/hsa_ext_amd.h>

#include <cstddef>
#include <cstdint>

namespace gpuguard::sim::hsa {

// Does what ROCr does: unless a system event handler claims the fault, prints a line and aborts.
// If it returns, the work that faulted must never complete.
void ReportMemoryFault(int device, uintptr_t address,
                       uint32_t reason = HSA_AMD_MEMORY_FAULT_PAGE_NOT_PRESENT);

// True if `device` can reach all of the range. Otherwise, reports the fault.
bool CheckAccess(int device, uintptr_t address, size_t size);

}  // namespace gpuguard::sim::hsa
