// The copy engines.
#include <hsa/hsa_ext_amd.h>

#include <algorithm>
#include <span>
#include <thread>
#include <vector>

#include "tests/sim/hsa/box.h"
#include "tests/sim/hsa/handles.h"
#include "tests/sim/hsa/signals.h"
#include "tests/sim/model/memory.h"

namespace gpuguard::sim::hsa {
namespace {

// The engine may be any GPU's, so each end is reached through the GPU that it lies on.
int DeviceFor(const void* pointer, hsa_agent_t agent) {
  const std::optional<Block> block = FindBlock(AddressOf(pointer));
  return block && !block->on_host() ? block->device : std::max(DeviceOf(agent), 0);
}

Surface SurfaceOf(const hsa_pitched_ptr_t& memory, const hsa_dim3_t& at, hsa_agent_t agent) {
  return {AddressOf(memory.base) + at.x + at.y * memory.pitch + at.z * memory.slice, memory.pitch,
          memory.slice, DeviceFor(memory.base, agent)};
}

// A thread for each, since the interface promises no order beyond the dependencies.
hsa_status_t StartCopy(const Surface& to, const Surface& from, const Box& box,
                       std::span<const hsa_signal_t> dependencies, hsa_signal_t completion) {
  if (to.address == 0 || from.address == 0) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  if (completion.handle == 0) return HSA_STATUS_ERROR_INVALID_SIGNAL;
  std::thread([=, awaited = std::vector(dependencies.begin(), dependencies.end())] {
    for (const hsa_signal_t signal : awaited) WaitUntil([signal] { return Load(signal) == 0; });
    const uint64_t started = Now();
    if (CopyBox(to, from, box)) Complete(completion, started);
  }).detach();
  return HSA_STATUS_SUCCESS;
}

}  // namespace

extern "C" {

hsa_status_t hsa_memory_copy(void* to, const void* from, size_t size) {
  if (to == nullptr || from == nullptr) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  std::memmove(to, from, size);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_async_copy(void* to, hsa_agent_t to_agent, const void* from,
                                       hsa_agent_t from_agent, size_t size, uint32_t count,
                                       const hsa_signal_t* dependencies, hsa_signal_t completion) {
  return StartCopy({.address = AddressOf(to), .device = DeviceFor(to, to_agent)},
                   {.address = AddressOf(from), .device = DeviceFor(from, from_agent)}, {size},
                   {dependencies, count}, completion);
}

hsa_status_t hsa_amd_memory_async_copy_rect(const hsa_pitched_ptr_t* to, const hsa_dim3_t* to_at,
                                            const hsa_pitched_ptr_t* from,
                                            const hsa_dim3_t* from_at, const hsa_dim3_t* range,
                                            hsa_agent_t agent, hsa_amd_copy_direction_t,
                                            uint32_t count, const hsa_signal_t* dependencies,
                                            hsa_signal_t completion) {
  return StartCopy(SurfaceOf(*to, *to_at, agent), SurfaceOf(*from, *from_at, agent),
                   {range->x, range->y, range->z}, {dependencies, count}, completion);
}

}  // extern "C"
}  // namespace gpuguard::sim::hsa
