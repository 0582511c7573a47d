// The host and the GPUs, and their properties.
#include <hsa/hsa_ext_amd.h>

#include <array>
#include <cstdio>

#include "tests/sim/hsa/handles.h"
#include "tests/sim/hsa/signals.h"
#include "tests/sim/model/memory.h"
#include "tests/sim/model/options.h"

namespace gpuguard::sim::hsa {
namespace {

constexpr char kIsaName[] = "amdgcn-amd-amdhsa--gfx1030";
constexpr uint32_t kImageSide = 16384;

// From newer versions of ROCm, whose headers may not be the installed ones.
constexpr int kMemoryAvailable = 0xA015;
constexpr int kTimestampFrequency = 0xA016;
constexpr int kCopyEngineCount = 0xA10A;
constexpr int kMemoryProperties = 0xA114;

struct NumericProperty {
  int attribute;
  uint32_t value;
};

constexpr NumericProperty kNumericProperties[] = {
    {HSA_AGENT_INFO_PROFILE, HSA_PROFILE_BASE},
    {HSA_AGENT_INFO_QUEUE_MAX_SIZE, 1 << 17},
    {HSA_AGENT_INFO_WAVEFRONT_SIZE, 32},
    {HSA_AGENT_INFO_WORKGROUP_MAX_SIZE, 1024},
    {HSA_AMD_AGENT_INFO_ASIC_REVISION, 1},
    {HSA_AMD_AGENT_INFO_CACHELINE_SIZE, 64},
    {HSA_AMD_AGENT_INFO_CHIP_ID, 0x73bf},
    {HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT, 8},
    {HSA_AMD_AGENT_INFO_COOPERATIVE_COMPUTE_UNIT_COUNT, 8},
    {HSA_AMD_AGENT_INFO_DOMAIN, 0},
    {HSA_AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY, 1000},
    {HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU, 32},
    {HSA_AMD_AGENT_INFO_MEMORY_MAX_FREQUENCY, 1000},
    {HSA_AMD_AGENT_INFO_MEMORY_WIDTH, 256},
    {HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU, 2},
    {kCopyEngineCount, 2},
    // Images are not implemented, but hipMallocPitch takes its alignment from them.
    {HSA_EXT_AGENT_INFO_IMAGE_1D_MAX_ELEMENTS, kImageSide},
    {HSA_EXT_AGENT_INFO_IMAGE_1DA_MAX_ELEMENTS, kImageSide},
    {HSA_EXT_AGENT_INFO_IMAGE_1DB_MAX_ELEMENTS, kImageSide},
    {HSA_EXT_AGENT_INFO_IMAGE_ARRAY_MAX_LAYERS, 2048},
    {HSA_EXT_AGENT_INFO_IMAGE_LINEAR_ROW_PITCH_ALIGNMENT, 256},
    {HSA_EXT_AGENT_INFO_MAX_IMAGE_RD_HANDLES, 128},
    {HSA_EXT_AGENT_INFO_MAX_IMAGE_RORW_HANDLES, 64},
    {HSA_EXT_AGENT_INFO_MAX_SAMPLER_HANDLERS, 16},
};

hsa_status_t PutName(void* out, const char* name) {
  constexpr size_t kNameBytes = 64;
  std::strncpy(static_cast<char*>(out), name, kNameBytes);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t PutUuid(void* out, int device) {
  constexpr size_t kUuidBytes = 21;
  std::snprintf(static_cast<char*>(out), kUuidBytes, "GPU-%016x", NodeOf(device));
  return HSA_STATUS_SUCCESS;
}

}  // namespace

extern "C" {

hsa_status_t hsa_iterate_agents(hsa_status_t (*visit)(hsa_agent_t, void*), void* data) {
  for (int device = kHost; device < GetOptions().devices; ++device) {
    if (const hsa_status_t status = visit(AgentOf(device), data)) return status;
  }
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t attribute, void* value) {
  const int device = DeviceOf(agent);
  if (device < kHost || device >= GetOptions().devices) return HSA_STATUS_ERROR_INVALID_AGENT;
  for (const NumericProperty& property : kNumericProperties) {
    if (property.attribute == attribute) return Put<uint32_t>(value, property.value);
  }
  switch (static_cast<int>(attribute)) {
    case HSA_AGENT_INFO_DEVICE:
      return Put<uint32_t>(value, device == kHost ? HSA_DEVICE_TYPE_CPU : HSA_DEVICE_TYPE_GPU);
    case HSA_AGENT_INFO_NAME:
      return PutName(value, device == kHost ? "Host" : "gfx1030");
    case HSA_AMD_AGENT_INFO_PRODUCT_NAME:
      return PutName(value, device == kHost ? "Host" : "Simulated GPU");
    case HSA_AMD_AGENT_INFO_UUID:
      return PutUuid(value, device);
    case HSA_AMD_AGENT_INFO_DRIVER_NODE_ID:
      return Put<uint32_t>(value, NodeOf(device));
    case HSA_AMD_AGENT_INFO_BDFID:  // Each on a PCI bus of its own.
      return Put<uint32_t>(value, NodeOf(device) << 8);
    case HSA_AGENT_INFO_VERSION_MAJOR:
    case HSA_AGENT_INFO_VERSION_MINOR:
      return Put<uint16_t>(value, 1);
    case HSA_AGENT_INFO_EXTENSIONS:
      return Put<std::array<uint8_t, 128>>(value, {1 << HSA_EXTENSION_IMAGES});
    case HSA_EXT_AGENT_INFO_IMAGE_2D_MAX_ELEMENTS:
    case HSA_EXT_AGENT_INFO_IMAGE_2DA_MAX_ELEMENTS:
      return Put<std::array<uint32_t, 2>>(value, {kImageSide, kImageSide});
    case HSA_EXT_AGENT_INFO_IMAGE_3D_MAX_ELEMENTS:
      return Put<std::array<uint32_t, 3>>(value, {kImageSide, kImageSide, kImageSide});
    case HSA_AGENT_INFO_CACHE_SIZE:
      return Put<std::array<uint32_t, 4>>(value, {16 << 10, 4 << 20, 0, 0});
    case HSA_AGENT_INFO_WORKGROUP_MAX_DIM:
      return Put<std::array<uint16_t, 3>>(value, {1024, 1024, 1024});
    case HSA_AMD_AGENT_INFO_HDP_FLUSH:
      return Put<hsa_amd_hdp_flush_t>(value, {});
    case HSA_AMD_AGENT_INFO_COOPERATIVE_QUEUES:
    case HSA_AMD_AGENT_INFO_SVM_DIRECT_HOST_ACCESS:
      return Put<bool>(value, false);
    case kMemoryAvailable:
      if (device == kHost) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
      return Put<uint64_t>(value, GetOptions().memory - UsedBytes(device));
    case kTimestampFrequency:
      return Put<uint64_t>(value, kTicksPerSecond);
    case kMemoryProperties:
      return Put<std::array<uint8_t, 8>>(value, {});
    default:
      Fail("hsa_agent_get_info: attribute %#x is not implemented", attribute);
  }
}

hsa_status_t hsa_agent_iterate_isas(hsa_agent_t agent, hsa_status_t (*visit)(hsa_isa_t, void*),
                                    void* data) {
  return DeviceOf(agent) == kHost ? HSA_STATUS_SUCCESS : visit({AddressOf(kIsaName)}, data);
}

hsa_status_t hsa_isa_get_info_alt(hsa_isa_t, hsa_isa_info_t attribute, void* value) {
  switch (attribute) {
    case HSA_ISA_INFO_NAME_LENGTH:
      return Put<uint32_t>(value, sizeof kIsaName);
    case HSA_ISA_INFO_NAME:
      return Put<decltype(kIsaName)>(value, kIsaName);
    default:
      Fail("hsa_isa_get_info_alt: attribute %#x is not implemented", attribute);
  }
}

}  // extern "C"
}  // namespace gpuguard::sim::hsa
