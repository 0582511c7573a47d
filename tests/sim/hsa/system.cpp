// The runtime as a whole: its lifetime, properties and extensions.
#include <hsa/hsa.h>
#include <hsa/hsa_ven_amd_loader.h>

#include <atomic>

#include "tests/sim/hsa/handles.h"
#include "tests/sim/hsa/signals.h"

namespace gpuguard::sim::hsa {
namespace {

// From ROCm 6, whose headers may not be the installed ones.
constexpr int kVirtualMemorySupported = 0x205;

std::atomic<int> users;

hsa_status_t QueryHostAddress(const void* device_address, const void** host_address) {
  *host_address = device_address;
  return HSA_STATUS_SUCCESS;
}

}  // namespace

extern "C" {

hsa_status_t hsa_init() {
  ++users;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_shut_down() {
  for (int count = users; count > 0;) {
    if (users.compare_exchange_weak(count, count - 1)) return HSA_STATUS_SUCCESS;
  }
  return HSA_STATUS_ERROR_NOT_INITIALIZED;
}

hsa_status_t hsa_status_string(hsa_status_t status, const char** text) {
  *text = status == HSA_STATUS_ERROR_EXCEPTION
              ? "HSA_STATUS_ERROR_EXCEPTION: An HSAIL operation resulted in a hardware exception."
              : "A status of the simulated HSA runtime.";
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_system_get_info(hsa_system_info_t attribute, void* value) {
  if (users == 0) return HSA_STATUS_ERROR_NOT_INITIALIZED;
  switch (static_cast<int>(attribute)) {
    case HSA_SYSTEM_INFO_TIMESTAMP:
      return Put<uint64_t>(value, Now());
    case HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY:
      return Put<uint64_t>(value, kTicksPerSecond);
    // HIP then makes managed memory out of pinned host memory.
    case HSA_AMD_SYSTEM_INFO_SVM_SUPPORTED:
    case HSA_AMD_SYSTEM_INFO_SVM_ACCESSIBLE_BY_DEFAULT:
    case kVirtualMemorySupported:
      return Put<bool>(value, false);
    default:
      Fail("hsa_system_get_info: attribute %#x is not implemented", attribute);
  }
}

hsa_status_t hsa_system_extension_supported(uint16_t extension, uint16_t, uint16_t, bool* result) {
  return Put<bool>(result, extension == HSA_EXTENSION_AMD_LOADER);
}

hsa_status_t hsa_agent_extension_supported(uint16_t, hsa_agent_t, uint16_t, uint16_t,
                                           bool* result) {
  return Put<bool>(result, false);
}

hsa_status_t hsa_system_get_major_extension_table(uint16_t extension, uint16_t, size_t size,
                                                  void* table) {
  if (extension != HSA_EXTENSION_AMD_LOADER || size < sizeof(hsa_ven_amd_loader_1_00_pfn_t)) {
    return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
  std::memset(table, 0, size);
  static_cast<hsa_ven_amd_loader_1_00_pfn_t*>(table)->hsa_ven_amd_loader_query_host_address =
      QueryHostAddress;
  return HSA_STATUS_SUCCESS;
}

}  // extern "C"
}  // namespace gpuguard::sim::hsa
