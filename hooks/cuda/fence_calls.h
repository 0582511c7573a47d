#pragma once

#include <array>
#include <cstdint>

#include "hooks/own_calls.h"
#include "preload/record/fence_api.h"

namespace gpuguard::hooks {

// The whole of CUmemAllocationProp.
struct PhysicalProperties {
  AllocationProperties start;
  Address windows = 0;
  uint8_t compression = 0;
  uint8_t rdma = 0;
  std::array<uint8_t, 6> reserved{};
};

// CUmemAccessDesc.
struct AccessRule {
  MemLocation location;
  int flags;
};

class FenceCalls final : public preload::FenceApi {
 public:
  explicit FenceCalls(OwnCalls call);

  int CurrentDevice() const override;
  std::optional<Device> Describe(int device) const override;
  Address Reserve(uint64_t bytes) const override;
  void Unreserve(Address address, uint64_t bytes) const override;
  Physical Create(const Device& device, uint64_t bytes) const override;
  void Release(Physical physical) const override;
  bool Map(Address address, uint64_t bytes, Physical physical) const override;
  bool Unmap(Address address, uint64_t bytes) const override;
  bool Grant(Address address, uint64_t bytes, int device) const override;
  int Export(Physical physical) const override;
  Physical Import(int descriptor) const override;
  int Allocate(Address* out, uint64_t bytes) const override;
  int Free(Address block) const override;
  bool RunOnHost(Address stream, void (*function)(void*), void* data) const override;

 private:
  template <class Function, class... Arguments>
  int Status(Function function, Arguments... arguments) const;
  bool Has(int attribute, int device) const;

  OwnCalls call_;
  int (*get_device_)(int*) = nullptr;
  int (*device_attribute_)(int*, int, int) = nullptr;
  int (*total_memory_)(size_t*, int) = nullptr;
  int (*granularity_)(size_t*, const PhysicalProperties*, int) = nullptr;
  int (*reserve_)(Address*, size_t, size_t, Address, uint64_t) = nullptr;
  int (*unreserve_)(Address, size_t) = nullptr;
  int (*create_)(Physical*, size_t, const PhysicalProperties*, uint64_t) = nullptr;
  int (*release_)(Physical) = nullptr;
  int (*map_)(Address, size_t, size_t, Physical, uint64_t) = nullptr;
  int (*unmap_)(Address, size_t) = nullptr;
  int (*set_access_)(Address, size_t, const AccessRule*, size_t) = nullptr;
  int (*export_)(int*, Physical, int, uint64_t) = nullptr;
  int (*import_)(Physical*, Address, int) = nullptr;
  int (*allocate_)(Address*, size_t) = nullptr;
  int (*free_)(Address) = nullptr;
  int (*run_on_host_)(Address, void (*)(void*), void*) = nullptr;
};

}  // namespace gpuguard::hooks
