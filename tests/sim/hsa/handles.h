// How the simulator's objects cross the HSA interface.
#pragma once

#include <hsa/hsa.h>

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "tests/sim/model/diagnostics.h"

namespace gpuguard::sim::hsa {

inline constexpr size_t kPageSize = 4096;

// Agents are numbered as the kernel's driver numbers its nodes: the host, then each GPU.
inline constexpr int kHost = -1;
inline hsa_agent_t AgentOf(int device) { return {static_cast<uint64_t>(device + 2)}; }
inline int DeviceOf(hsa_agent_t agent) { return static_cast<int>(agent.handle) - 2; }
inline uint32_t NodeOf(int device) { return device + 1; }

inline uintptr_t AddressOf(const volatile void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}

template <class Object, class Handle>
Object& ObjectOf(Handle handle) {
  if (handle.handle == 0) Fail("a null HSA handle was used");
  return *reinterpret_cast<Object*>(handle.handle);
}

// Answers a query. The caller names the type, since the interface fixes one for each attribute.
template <class T>
hsa_status_t Put(void* out, const std::type_identity_t<T>& value) {
  std::memcpy(out, &value, sizeof value);
  return HSA_STATUS_SUCCESS;
}

}  // namespace gpuguard::sim::hsa
