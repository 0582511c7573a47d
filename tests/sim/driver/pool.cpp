#include "tests/sim/driver/pool.h"

#include <algorithm>

#include "tests/sim/driver/memory.h"
#include "tests/sim/model/options.h"

struct CUmemPoolHandle_st {
  static constexpr char kNoun[] = "memory pool";

  int device = 0;
  uint64_t limit = 0;  // 0 for none.
  uint64_t used = 0;
  uint64_t peak = 0;
  std::map<int, bool> access;  // By device.
  std::map<CUmemPool_attribute, uint64_t> settings;
};

namespace gpuguard::sim {
namespace {

using Pool = CUmemPoolHandle_st;

struct Member {
  CUmemoryPool pool;  // Null once the pool has been destroyed.
  size_t size;
};

std::map<uintptr_t, Member>& Members() {
  static auto& members = *new std::map<uintptr_t, Member>;
  return members;
}

CUmemoryPool default_pools[kMaxDevices];
CUmemoryPool chosen_pools[kMaxDevices];

CUmemoryPool DefaultPool(CUdevice device) {
  CUmemoryPool& pool = default_pools[CheckDevice(device)];
  if (pool == nullptr) (pool = Handles<Pool>::Create())->device = device;
  return pool;
}

CUmemoryPool CurrentPool(CUdevice device) {
  return chosen_pools[CheckDevice(device)] != nullptr ? chosen_pools[device] : DefaultPool(device);
}

// The first attributes are ints; the others have 64 bits.
bool IsSwitch(CUmemPool_attribute attribute) {
  return attribute < CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
}

bool IsPeak(CUmemPool_attribute attribute) {
  return attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH ||
         attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH;
}

Operation AllocateFrom(Pool& pool, size_t size) {
  Require(pool.limit == 0 || size <= pool.limit - pool.used, CUDA_ERROR_OUT_OF_MEMORY);
  const auto base = reinterpret_cast<uintptr_t>(Allocate(MemoryKind::kDevice, pool.device, size));
  Require(base != 0, CUDA_ERROR_OUT_OF_MEMORY);
  for (const auto& [device, allowed] : pool.access) Grant(base, device, allowed);
  Members()[base] = {&pool, size};
  pool.peak = std::max(pool.peak, pool.used += size);
  return {.type = CU_GRAPH_NODE_TYPE_MEM_ALLOC,
          .block = base,
          .block_bytes = size,
          .block_device = pool.device};
}

}  // namespace

uintptr_t AllocateInOrder(Stream& stream, CUmemoryPool handle, size_t size) {
  Pool& pool = Handles<Pool>::Get(handle != nullptr ? handle : CurrentPool(stream.context.device));
  if (size == 0) return 0;
  const Operation operation = AllocateFrom(pool, size);
  Submit(stream, operation);
  return operation.block;
}

void FreeInOrder(Stream& stream, uintptr_t base) {
  if (base != 0) Submit(stream, FreeOperation(base));
}

Operation AllocOperation(int device, size_t size) {
  Require(size > 0);
  return AllocateFrom(*DefaultPool(device), size);
}

Operation FreeOperation(uintptr_t base) {
  BlockAt(base, {MemoryKind::kDevice});
  if (!LeavePool(base)) Disown(base);
  Retire(base);
  // The pages go with the last copy of the work: after it has run, or with the last graph that
  // holds it.
  const std::shared_ptr<void> pages(nullptr, [base](void*) { Release(base); });
  return {.type = CU_GRAPH_NODE_TYPE_MEM_FREE,
          .work = [pages](const Engine&) { return 0; },
          .block = base};
}

bool LeavePool(uintptr_t base) {
  const auto member = Members().extract(base);
  if (member && member.mapped().pool != nullptr) member.mapped().pool->used -= member.mapped().size;
  return !member.empty();
}

extern "C" {

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* pool, CUdevice device) {
  return Call(__func__, [&] { Out(pool) = DefaultPool(device); });
}

CUresult cuDeviceGetMemPool(CUmemoryPool* pool, CUdevice device) {
  return Call(__func__, [&] { Out(pool) = CurrentPool(device); });
}

CUresult cuDeviceSetMemPool(CUdevice device, CUmemoryPool pool) {
  return Call(__func__, [&] {
    Require(Handles<Pool>::Get(pool).device == device);
    chosen_pools[device] = pool;
  });
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  return Call(__func__, [&] {
    Require(Out(properties).location.type == CU_MEM_LOCATION_TYPE_DEVICE, CUDA_ERROR_NOT_SUPPORTED);
    const int device = CheckDevice(properties->location.id);
    Out(pool) = Handles<Pool>::Create();
    (*pool)->device = device;
    (*pool)->limit = properties->maxSize;
  });
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
  return Call(__func__, [&] {
    const int device = Handles<Pool>::Get(pool).device;
    Require(pool != default_pools[device]);
    if (chosen_pools[device] == pool) chosen_pools[device] = nullptr;
    for (auto& [base, member] : Members()) {
      if (member.pool == pool) member.pool = nullptr;
    }
    Handles<Pool>::Destroy(pool);
  });
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t) {
  return Call(__func__, [&] { Handles<Pool>::Get(pool); });
}

CUresult cuMemPoolSetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* value) {
  return Call(__func__, [&] {
    Pool& pool = Handles<Pool>::Get(handle);
    if (IsPeak(attribute)) {
      pool.peak = pool.used;
    } else {
      Require(attribute <= CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
      pool.settings[attribute] =
          IsSwitch(attribute) ? Out(static_cast<int*>(value)) : Out(static_cast<uint64_t*>(value));
    }
  });
}

CUresult cuMemPoolGetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* value) {
  return Call(__func__, [&] {
    Pool& pool = Handles<Pool>::Get(handle);
    if (IsSwitch(attribute)) {
      Out(static_cast<int*>(value)) =
          static_cast<int>(pool.settings.emplace(attribute, 1).first->second);
    } else if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) {
      Out(static_cast<uint64_t*>(value)) = pool.settings[attribute];
    } else {
      Out(static_cast<uint64_t*>(value)) = IsPeak(attribute) ? pool.peak : pool.used;
    }
  });
}

CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc* rules, size_t count) {
  return Call(__func__, [&] {
    for (const CUmemAccessDesc& rule : std::span(rules, count)) {
      const bool allowed = rule.flags != CU_MEM_ACCESS_FLAGS_PROT_NONE;
      Handles<Pool>::Get(pool).access[CheckDevice(rule.location.id)] = allowed;
      for (const auto& [base, member] : Members()) {
        if (member.pool == pool) Grant(base, rule.location.id, allowed);
      }
    }
  });
}

}  // extern "C"
}  // namespace gpuguard::sim
