// Memory pools, and what is allocated from them.
#include <hsa/hsa_ext_amd.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <span>

#include "tests/sim/hsa/handles.h"
#include "tests/sim/hsa/pinning.h"
#include "tests/sim/model/memory.h"
#include "tests/sim/model/options.h"

namespace gpuguard::sim::hsa {
namespace {

// From ROCm 6, whose headers may not be the installed ones.
constexpr int kRecommendedGranule = 18;

constexpr size_t kGroupMemoryBytes = 64 << 10;
constexpr uint16_t kFine = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED;
constexpr uint16_t kCoarse = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED;
constexpr uint16_t kArguments = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT;

// A pool's handle holds all that there is to know about it.
struct Pool {
  int32_t device;
  uint16_t segment;
  uint16_t flags;
};

Pool PoolOf(hsa_amd_memory_pool_t handle) { return std::bit_cast<Pool>(handle); }

size_t SizeOf(const Pool& pool) {
  if (pool.segment == HSA_AMD_SEGMENT_GROUP) return kGroupMemoryBytes;
  if (pool.device != kHost) return GetOptions().memory;
  return static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
}

hsa_amd_memory_pool_access_t AccessOf(int device, const Pool& pool) {
  if (device == pool.device) return HSA_AMD_MEMORY_POOL_ACCESS_ALLOWED_BY_DEFAULT;
  // As on a card whose memory is not all mapped on the bus, so that HIP copies instead.
  if (device == kHost || pool.segment == HSA_AMD_SEGMENT_GROUP) {
    return HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED;
  }
  return HSA_AMD_MEMORY_POOL_ACCESS_DISALLOWED_BY_DEFAULT;
}

hsa_amd_memory_pool_link_info_t PcieLink() {
  hsa_amd_memory_pool_link_info_t link{};
  link.link_type = HSA_AMD_LINK_INFO_TYPE_PCIE;
  link.atomic_support_32bit = link.atomic_support_64bit = true;
  link.numa_distance = 20;
  return link;
}

}  // namespace

extern "C" {

hsa_status_t hsa_amd_agent_iterate_memory_pools(hsa_agent_t agent,
                                                hsa_status_t (*visit)(hsa_amd_memory_pool_t, void*),
                                                void* data) {
  const int device = DeviceOf(agent);
  const Pool of_host[] = {{device, HSA_AMD_SEGMENT_GLOBAL, kFine},
                          {device, HSA_AMD_SEGMENT_GLOBAL, kFine | kArguments},
                          {device, HSA_AMD_SEGMENT_GLOBAL, kCoarse}};
  const Pool of_gpu[] = {{device, HSA_AMD_SEGMENT_GLOBAL, kCoarse},
                         {device, HSA_AMD_SEGMENT_GROUP, 0}};
  for (const Pool& pool : device == kHost ? std::span<const Pool>(of_host) : of_gpu) {
    if (const hsa_status_t status = visit(std::bit_cast<hsa_amd_memory_pool_t>(pool), data)) {
      return status;
    }
  }
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_pool_get_info(hsa_amd_memory_pool_t handle,
                                          hsa_amd_memory_pool_info_t attribute, void* value) {
  const Pool pool = PoolOf(handle);
  switch (static_cast<int>(attribute)) {
    case HSA_AMD_MEMORY_POOL_INFO_SEGMENT:
      return Put<uint32_t>(value, pool.segment);
    case HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS:
      return Put<uint32_t>(value, pool.flags);
    case HSA_AMD_MEMORY_POOL_INFO_SIZE:
      return Put<size_t>(value, SizeOf(pool));
    case HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_GRANULE:
    case kRecommendedGranule:
      return Put<size_t>(value, kPageSize);
    default:
      Fail("hsa_amd_memory_pool_get_info: attribute %#x is not implemented", attribute);
  }
}

hsa_status_t hsa_amd_agent_memory_pool_get_info(hsa_agent_t agent, hsa_amd_memory_pool_t handle,
                                                hsa_amd_agent_memory_pool_info_t attribute,
                                                void* value) {
  const Pool pool = PoolOf(handle);
  switch (attribute) {
    case HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS:
      return Put<uint32_t>(value, AccessOf(DeviceOf(agent), pool));
    case HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS:
      return Put<uint32_t>(value, DeviceOf(agent) == pool.device ? 0 : 1);
    case HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO:
      return Put<hsa_amd_memory_pool_link_info_t>(value, PcieLink());
    default:
      Fail("hsa_amd_agent_memory_pool_get_info: attribute %#x is not implemented", attribute);
  }
}

hsa_status_t hsa_amd_memory_pool_allocate(hsa_amd_memory_pool_t handle, size_t size, uint32_t,
                                          void** memory) {
  const Pool pool = PoolOf(handle);
  if (size == 0 || memory == nullptr) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  if (pool.segment != HSA_AMD_SEGMENT_GLOBAL || size > SizeOf(pool)) {
    return HSA_STATUS_ERROR_INVALID_ALLOCATION;
  }
  const size_t rounded = (size + kPageSize - 1) / kPageSize * kPageSize;
  *memory = pool.device == kHost ? Allocate(MemoryKind::kPinned, 0, rounded)
                                 : Allocate(MemoryKind::kDevice, pool.device, rounded);
  return *memory != nullptr ? HSA_STATUS_SUCCESS : HSA_STATUS_ERROR_OUT_OF_RESOURCES;
}

hsa_status_t hsa_amd_memory_pool_free(void* memory) {
  if (memory != nullptr && !Release(AddressOf(memory))) {
    Fail("hsa_amd_memory_pool_free: %p was not allocated", memory);
  }
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_agents_allow_access(uint32_t count, const hsa_agent_t* agents, const uint32_t*,
                                         const void* memory) {
  const std::optional<Block> block = FindBlock(ToHostAddress(AddressOf(memory)));
  if (count == 0 || agents == nullptr || !block) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  for (const hsa_agent_t agent : std::span(agents, count)) {
    if (DeviceOf(agent) != kHost) Grant(block->base, DeviceOf(agent), true);
  }
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_pointer_info(const void* pointer, hsa_amd_pointer_info_t* out,
                                  void* (*allocate)(size_t), uint32_t*, hsa_agent_t**) {
  if (pointer == nullptr || out == nullptr) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  if (allocate != nullptr) Fail("hsa_amd_pointer_info: the list of agents is not implemented");
  hsa_amd_pointer_info_t info{};
  info.size = std::min<uint32_t>(out->size, sizeof info);
  if (const std::optional<Block> block = FindBlock(AddressOf(pointer))) {
    const bool locked = block->kind == MemoryKind::kRegistered;
    info.type = locked ? HSA_EXT_POINTER_TYPE_LOCKED : HSA_EXT_POINTER_TYPE_HSA;
    info.agentBaseAddress = info.hostBaseAddress = reinterpret_cast<void*>(block->base);
    info.sizeInBytes = block->size;
    info.agentOwner = AgentOf(block->on_host() ? kHost : block->device);
    info.global_flags = block->on_host() ? kFine : kCoarse;
  }
  std::memcpy(out, &info, info.size);
  return HSA_STATUS_SUCCESS;
}

}  // extern "C"
}  // namespace gpuguard::sim::hsa
