#include "hooks/cuda/fence_calls.h"

namespace gpuguard::hooks {
namespace {

// Like a plain block, it can be shared with a process or a network card.
PhysicalProperties PropertiesOn(const preload::FenceApi::Device& device) {
  return {.start = {kPinnedAllocation,
                    device.can_export ? kDescriptorHandle : 0,
                    {kLocationDevice, device.number}},
          .rdma = static_cast<uint8_t>(device.has_rdma)};
}

}  // namespace

FenceCalls::FenceCalls(OwnCalls call) : call_(call) {
  call.Bind("CtxGetDevice", get_device_);
  call.Bind("DeviceGetAttribute", device_attribute_);
  call.Bind("DeviceTotalMem_v2", total_memory_);
  call.Bind("MemGetAllocationGranularity", granularity_);
  call.Bind("MemAddressReserve", reserve_);
  call.Bind("MemAddressFree", unreserve_);
  call.Bind("MemCreate", create_);
  call.Bind("MemRelease", release_);
  call.Bind("MemMap", map_);
  call.Bind("MemUnmap", unmap_);
  call.Bind("MemSetAccess", set_access_);
  call.Bind("MemExportToShareableHandle", export_);
  call.Bind("MemImportFromShareableHandle", import_);
  call.Bind("MemAlloc_v2", allocate_);
  call.Bind("MemFree_v2", free_);
  call.Bind("LaunchHostFunc", run_on_host_);
}

template <class Function, class... Arguments>
int FenceCalls::Status(Function function, Arguments... arguments) const {
  return call_.DespiteCaptures([&] { return call_(function, arguments...); });
}

int FenceCalls::CurrentDevice() const {
  int device = -1;
  return call_(get_device_, &device) == kSuccess ? device : -1;
}

bool FenceCalls::Has(int attribute, int device) const {
  int value = 0;
  return call_(device_attribute_, &value, attribute, device) == kSuccess && value != 0;
}

std::optional<FenceCalls::Device> FenceCalls::Describe(int device) const {
  if (!Has(kHasVirtualMemory, device)) return std::nullopt;
  Device facts{.number = device,
               .can_export = Has(kHasDescriptorHandles, device),
               .has_rdma = Has(kHasRdmaToVirtualMemory, device)};
  const PhysicalProperties properties = PropertiesOn(facts);
  const bool known = call_(granularity_, &facts.granularity, &properties, 0) == kSuccess &&
                     call_(total_memory_, &facts.total_bytes, device) == kSuccess;
  return known ? std::optional(facts) : std::nullopt;
}

Address FenceCalls::Reserve(uint64_t bytes) const {
  Address address = 0;
  return Status(reserve_, &address, bytes, 0, 0, 0) == kSuccess ? address : 0;
}

void FenceCalls::Unreserve(Address address, uint64_t bytes) const {
  Status(unreserve_, address, bytes);
}

FenceCalls::Physical FenceCalls::Create(const Device& device, uint64_t bytes) const {
  const PhysicalProperties properties = PropertiesOn(device);
  Physical physical = 0;
  return Status(create_, &physical, bytes, &properties, 0) == kSuccess ? physical : 0;
}

void FenceCalls::Release(Physical physical) const { Status(release_, physical); }

bool FenceCalls::Map(Address address, uint64_t bytes, Physical physical) const {
  return Status(map_, address, bytes, 0, physical, 0) == kSuccess;
}

bool FenceCalls::Unmap(Address address, uint64_t bytes) const {
  return Status(unmap_, address, bytes) == kSuccess;
}

bool FenceCalls::Grant(Address address, uint64_t bytes, int device) const {
  const AccessRule rule{{kLocationDevice, device}, kReadAndWrite};
  return Status(set_access_, address, bytes, &rule, 1) == kSuccess;
}

int FenceCalls::Export(Physical physical) const {
  int descriptor = -1;
  return Status(export_, &descriptor, physical, kDescriptorHandle, 0) == kSuccess ? descriptor : -1;
}

FenceCalls::Physical FenceCalls::Import(int descriptor) const {
  Physical physical = 0;
  return Status(import_, &physical, descriptor, kDescriptorHandle) == kSuccess ? physical : 0;
}

int FenceCalls::Allocate(Address* out, uint64_t bytes) const {
  return Status(allocate_, out, bytes);
}

int FenceCalls::Free(Address block) const { return Status(free_, block); }

bool FenceCalls::RunOnHost(Address stream, void (*function)(void*), void* data) const {
  return call_(run_on_host_, stream, function, data) == kSuccess;
}

}  // namespace gpuguard::hooks
