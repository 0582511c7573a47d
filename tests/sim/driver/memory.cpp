#include "tests/sim/driver/memory.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstring>

#include "tests/sim/driver/capture.h"
#include "tests/sim/driver/pool.h"
#include "tests/sim/driver/shape.h"
#include "tests/sim/model/breaks.h"
#include "tests/sim/model/options.h"

namespace gpuguard::sim {
namespace {

std::map<uintptr_t, CUcontext>& Owners() {
  static auto& owners = *new std::map<uintptr_t, CUcontext>;
  return owners;
}

uintptr_t Own(Context& context, uintptr_t base) {
  Owners()[base] = &context;
  context.blocks.insert(base);
  return base;
}

uintptr_t Number(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

// Linux refuses to pin, for long, pages that it may have to write back to a disk.
bool CanPin(uintptr_t begin, uintptr_t end) {
  const std::unique_ptr<FILE, int (*)(FILE*)> maps(std::fopen("/proc/self/maps", "re"),
                                                   std::fclose);
  char line[PATH_MAX + 128];
  while (maps && begin < end && std::fgets(line, sizeof line, maps.get()) != nullptr) {
    uintptr_t from = 0;
    uintptr_t to = 0;
    char mode[5] = {};
    if (std::sscanf(line, "%lx-%lx %4s", &from, &to, mode) != 3 || to <= begin) continue;
    if (from > begin || mode[0] != 'r') return false;
    line[std::strcspn(line, "\n")] = '\0';
    const char* path = std::strchr(line, '/');
    struct statfs system = {};
    if (mode[3] == 's' && path != nullptr && statfs(path, &system) == 0 &&
        system.f_type != TMPFS_MAGIC) {
      return false;
    }
    begin = to;
  }
  return begin >= end;
}

template <class T>
void Store(void* out, T value) {
  std::memcpy(&Out(static_cast<char*>(out)), &value, sizeof(T));
}

// An address that no block holds gets null values.
void GetAttribute(void* out, CUpointer_attribute attribute, uintptr_t address) {
  auto found = FindBlock(address);
  if (found && found->kind == MemoryKind::kVariable && Broken(Break::kUnknownVariables)) found = {};
  const Block block = found.value_or(Block{.device = CU_DEVICE_INVALID});
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return Store<void*>(out, Owners().contains(block.base) ? Owners()[block.base] : nullptr);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return Store<unsigned>(out, !found            ? 0
                                  : block.on_host() ? CU_MEMORYTYPE_HOST
                                                    : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return Store<uintptr_t>(out, found ? address : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return Store<uintptr_t>(out,
                              block.on_host() || block.kind == MemoryKind::kManaged ? address : 0);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return Store<unsigned>(out, block.kind == MemoryKind::kManaged);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return Store(out, block.device);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
      return Store(out, block.id);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return Store(out, block.base);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return Store(out, block.size);
    default:
      Fail("pointer attribute %d is not implemented", attribute);
  }
}

void* AllocatePinned(size_t size) {
  return reinterpret_cast<void*>(AllocateBlock(MemoryKind::kPinned, size));
}

}  // namespace

uintptr_t AllocateBlock(MemoryKind kind, size_t size) {
  Context& context = CurrentContext();
  Require(size > 0);
  Require(size <= GetOptions().memory || !Broken(Break::kHugeIsInvalid));
  CheckUnsafeCall();
  void* base = Allocate(kind, context.device, size);
  Require(base != nullptr, CUDA_ERROR_OUT_OF_MEMORY);
  return Own(context, Number(base));
}

void AdoptBlock(MemoryKind kind, uintptr_t base, size_t size, CUresult if_taken) {
  Context& context = CurrentContext();
  Require(Adopt({.base = base, .size = size, .kind = kind, .device = context.device}), if_taken);
  Own(context, base);
}

Block BlockAt(uintptr_t base, std::initializer_list<MemoryKind> kinds) {
  const Block block = FindBlock(base).value_or(Block{.retired = true});
  Require(block.base == base && !block.retired && std::ranges::count(kinds, block.kind) != 0);
  return block;
}

CUcontext Disown(uintptr_t base) {
  const auto owner = Owners().extract(base);
  return owner && owner.mapped()->blocks.erase(base) != 0 ? owner.mapped() : nullptr;
}

void FreeBlock(uintptr_t base, std::initializer_list<MemoryKind> kinds) {
  BlockAt(base, kinds);
  CheckUnsafeCall();
  if (!LeavePool(base)) {
    if (Owners().contains(base)) Synchronize(*Owners()[base]);
    Disown(base);
  }
  Release(base);
}

extern "C" {

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return Call(__func__, [&] {
    OutIfWanted(free, GetOptions().memory - UsedBytes(CurrentContext().device));
    OutIfWanted(total, GetOptions().memory);
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  return Call(__func__, [&] { Out(address) = AllocateBlock(MemoryKind::kDevice, size); });
}

CUresult cuMemAllocPitch(CUdeviceptr* address, size_t* pitch, size_t width, size_t height,
                         unsigned) {
  return Call(__func__, [&] {
    const size_t padded = (width + kPitchAlignment - 1) / kPitchAlignment * kPitchAlignment;
    size_t size = 0;
    Require(!__builtin_mul_overflow(padded, height, &size), CUDA_ERROR_OUT_OF_MEMORY);
    Out(address) = AllocateBlock(MemoryKind::kDevice, size);
    Out(pitch) = padded;
  });
}

CUresult cuMemAllocManaged(CUdeviceptr* address, size_t size, unsigned) {
  return Call(__func__, [&] { Out(address) = AllocateBlock(MemoryKind::kManaged, size); });
}

CUresult cuMemFree(CUdeviceptr address) {
  return Call(__func__, [&] {
    if (address == 0) return ReportFault(CurrentContext());
    FreeBlock(address, {MemoryKind::kDevice, MemoryKind::kManaged});
  });
}

CUresult cuMemAllocHost(void** address, size_t size) {
  return Call(__func__, [&] { Out(address) = AllocatePinned(size); });
}

CUresult cuMemHostAlloc(void** address, size_t size, unsigned) {
  return Call(__func__, [&] { Out(address) = size > 0 ? AllocatePinned(size) : nullptr; });
}

CUresult cuMemFreeHost(void* address) {
  return Call(__func__, [&] {
    if (address != nullptr) FreeBlock(Number(address), {MemoryKind::kPinned});
  });
}

CUresult cuMemHostRegister(void* address, size_t size, unsigned) {
  return Call(__func__, [&] {
    CheckUnsafeCall();
    Require(!GetOptions().no_pinning, CUDA_ERROR_NOT_SUPPORTED);
    Require(size > 0 && CanPin(Number(address), Number(address) + size));
    AdoptBlock(MemoryKind::kRegistered, Number(address), size,
               CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
  });
}

CUresult cuMemHostUnregister(void* address) {
  return Call(__func__, [&] {
    Require(FindBlock(Number(address)).has_value(), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    FreeBlock(Number(address), {MemoryKind::kRegistered});
  });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* host, unsigned flags) {
  return Call(__func__, [&] {
    Require(flags == 0 && FindBlock(Number(host)).value_or(Block{}).on_host());
    Out(address) = Number(host);
  });
}

CUresult cuMemGetAddressRange(CUdeviceptr* base, size_t* size, CUdeviceptr address) {
  return Call(__func__, [&] {
    const Block block = FindBlock(address).value_or(Block{});
    Require(block.size > 0, CUDA_ERROR_NOT_FOUND);
    OutIfWanted(base, block.base);
    OutIfWanted(size, block.size);
  });
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  return Call(__func__, [&] {
    Require(FindBlock(address).has_value());
    GetAttribute(value, attribute, address);
  });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values,
                                CUdeviceptr address) {
  return Call(__func__, [&] {
    for (unsigned i = 0; i < count; ++i) GetAttribute(values[i], attributes[i], address);
  });
}

}  // extern "C"
}  // namespace gpuguard::sim
