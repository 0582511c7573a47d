// Virtual memory management: reserving addresses, and mapping physical memory into them.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "tests/sim/driver/memory.h"

namespace gpuguard::sim {
namespace {

constexpr size_t kGranularity = 2 << 20;
constexpr int kUnbacked = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

// Lives until its handle is released and its last mapping is gone.
struct Physical {
  Physical(int owner, size_t bytes, void* memory) : device(owner), size(bytes), pages(memory) {}
  Physical(const Physical&) = delete;
  ~Physical() {
    munmap(pages, size);
    if (!imported) Refund(device, size);
    if (file >= 0) close(file);
  }

  int device;
  size_t size;
  void* pages;
  bool exportable = false;
  bool imported = false;
  int file = -1;  // Holds the pages, once they have been exported.
};

struct Allocation {
  static constexpr char kNoun[] = "allocation handle";
  std::shared_ptr<Physical> physical;
};

struct AddressSpace {
  std::map<uintptr_t, size_t> reservations;
  std::map<uintptr_t, std::shared_ptr<Physical>> mappings;
};

AddressSpace& Space() {
  static auto& space = *new AddressSpace;
  return space;
}

void* Pointer(uint64_t address) { return reinterpret_cast<void*>(address); }

void CheckSize(size_t size) { Require(size > 0 && size % kGranularity == 0); }

bool IsReserved(uintptr_t address, size_t size) {
  // One mapping may span reservations that adjoin.
  const uintptr_t end = address + size;
  const auto& all = Space().reservations;
  auto next = all.upper_bound(address);
  if (next == all.begin()) return false;
  for (--next; next != all.end() && next->first <= address && address < end; ++next) {
    address = std::max(address, next->first + next->second);
  }
  return address >= end;
}

// Moves the pages into a memory file, which ends with the number of their device.
void MoveToFile(Physical& physical) {
  // Work that wrote to them while they moved would be lost.
  Synchronize(CurrentContext());
  const int file = physical.file = memfd_create("simgpu", MFD_CLOEXEC);
  const auto view = [file](void* address, size_t size) {
    return mmap(address, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == address;
  };
  const auto device = static_cast<uint8_t>(physical.device);
  bool moved = write(file, physical.pages, physical.size) == static_cast<ssize_t>(physical.size) &&
               write(file, &device, 1) == 1 && view(physical.pages, physical.size);
  for (const auto& [address, mapped] : Space().mappings) {
    if (mapped.get() != &physical) continue;
    moved = moved && view(Pointer(address), BlockAt(address, {MemoryKind::kMapped}).size);
  }
  if (!moved) Fail("the host cannot share %zu bytes", physical.size);
}

CUmemGenericAllocationHandle HandleFor(std::shared_ptr<Physical> physical) {
  return reinterpret_cast<uintptr_t>(Handles<Allocation>::Create(Allocation{std::move(physical)}));
}

// The whole mappings that make up the range.
std::vector<Block> MappingsIn(uintptr_t address, size_t size) {
  CheckSize(size);
  std::vector<Block> blocks;
  uintptr_t next = address;
  while (next < address + size)
    next += blocks.emplace_back(BlockAt(next, {MemoryKind::kMapped})).size;
  Require(next == address + size);
  return blocks;
}

}  // namespace

extern "C" {

CUresult cuMemGetAllocationGranularity(size_t* granularity, const CUmemAllocationProp*,
                                       CUmemAllocationGranularity_flags) {
  return Query(__func__, [&] { Out(granularity) = kGranularity; });
}

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t size, size_t alignment, CUdeviceptr,
                             unsigned long long flags) {
  return Call(__func__, [&] {
    CheckSize(size);
    Require(address != nullptr && flags == 0 && (alignment & (alignment - 1)) == 0);
    alignment = std::max(alignment, kGranularity);
    void* area = mmap(nullptr, size + alignment, PROT_NONE, kUnbacked, -1, 0);
    Require(area != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
    const size_t skipped = -reinterpret_cast<uintptr_t>(area) & (alignment - 1);
    *address = reinterpret_cast<uintptr_t>(area) + skipped;
    if (skipped > 0) munmap(area, skipped);
    munmap(Pointer(*address + size), alignment - skipped);
    Space().reservations[*address] = size;
  });
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size) {
  return Call(__func__, [&] {
    auto& [reservations, mappings] = Space();
    Require(reservations.contains(address) && reservations[address] == size);
    Require(mappings.lower_bound(address) == mappings.lower_bound(address + size));
    reservations.erase(address);
    munmap(Pointer(address), size);
  });
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t size,
                     const CUmemAllocationProp* properties, unsigned long long flags) {
  return Call(__func__, [&] {
    CheckSize(size);
    Require(handle != nullptr && flags == 0);
    Require(Out(properties).location.type == CU_MEM_LOCATION_TYPE_DEVICE, CUDA_ERROR_NOT_SUPPORTED);
    Require(properties->requestedHandleTypes != CU_MEM_HANDLE_TYPE_FABRIC,
            CUDA_ERROR_NOT_SUPPORTED);
    const int device = CheckDevice(properties->location.id);
    Require(Charge(device, size), CUDA_ERROR_OUT_OF_MEMORY);
    void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED) Fail("the host cannot map %zu bytes", size);
    const auto physical = std::make_shared<Physical>(device, size, pages);
    physical->exportable =
        properties->requestedHandleTypes == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    *handle = HandleFor(physical);
  });
}

CUresult cuMemExportToShareableHandle(void* descriptor, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags) {
  return Call(__func__, [&] {
    const auto physical = Handles<Allocation>::Get(Pointer(handle)).physical;
    Require(physical->exportable && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && flags == 0);
    if (physical->file < 0) MoveToFile(*physical);
    Out(static_cast<int*>(descriptor)) = dup(physical->file);
  });
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* descriptor,
                                        CUmemAllocationHandleType type) {
  return Call(__func__, [&] {
    Require(handle != nullptr && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    const auto file = static_cast<int>(reinterpret_cast<uintptr_t>(descriptor));
    const off_t size = lseek(file, 0, SEEK_END) - 1;
    uint8_t device = 0;
    Require(size > 0 && pread(file, &device, 1, size) == 1);
    void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    Require(pages != MAP_FAILED);
    const auto physical = std::make_shared<Physical>(device, size, pages);
    physical->imported = true;
    *handle = HandleFor(physical);
  });
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return Call(__func__, [&] { Handles<Allocation>::Destroy(Pointer(handle)); });
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags) {
  return Call(__func__, [&] {
    const auto& physical = Handles<Allocation>::Get(Pointer(handle)).physical;
    CheckSize(size);
    Require(offset == 0 && flags == 0 && size <= physical->size);
    Require(address % kGranularity == 0 && IsReserved(address, size));
    Require(Adopt(
        {.base = address, .size = size, .kind = MemoryKind::kMapped, .device = physical->device}));
    // With an old size of 0, mremap makes a second view of shared pages.
    if (mremap(physical->pages, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED, Pointer(address)) ==
        MAP_FAILED) {
      Fail("the host cannot map %zu bytes twice", size);
    }
    Space().mappings[address] = physical;
  });
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size) {
  return Call(__func__, [&] {
    for (const Block& block : MappingsIn(address, size)) {
      Release(block.base);
      Space().mappings.erase(block.base);
    }
    // Nothing waits for a running kernel, so its last checked access must still find a page.
    if (mmap(Pointer(address), size, PROT_READ | PROT_WRITE, kUnbacked | MAP_FIXED, -1, 0) ==
        MAP_FAILED) {
      Fail("the host cannot unmap %zu bytes", size);
    }
  });
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc* rules,
                        size_t count) {
  return Call(__func__, [&] {
    for (const Block& block : MappingsIn(address, size)) {
      for (const CUmemAccessDesc& rule : std::span(rules, count)) {
        Grant(block.base, CheckDevice(rule.location.id),
              rule.flags != CU_MEM_ACCESS_FLAGS_PROT_NONE);
      }
    }
  });
}

}  // extern "C"
}  // namespace gpuguard::sim
