// Sharing device memory between processes. An exported block moves into a memory file.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <string>

#include "tests/sim/driver/memory.h"

namespace gpuguard::sim {
namespace {

struct Ticket {
  pid_t process;
  int file;
  size_t size;
};

void* MapShared(void* address, const Ticket& ticket, int file) {
  return mmap(address, ticket.size, PROT_READ | PROT_WRITE,
              MAP_SHARED | (address != nullptr ? MAP_FIXED : 0), file, 0);
}

Ticket Export(const Block& block) {
  static auto& exported = *new std::map<uint64_t, Ticket>;
  if (exported.contains(block.id)) return exported[block.id];
  // Work that wrote to the block while it moved would be lost.
  Synchronize(CurrentContext());
  const Ticket ticket{getpid(), memfd_create("simgpu", MFD_CLOEXEC), block.size};
  void* base = reinterpret_cast<void*>(block.base);
  if (write(ticket.file, base, block.size) != static_cast<ssize_t>(block.size) ||
      MapShared(base, ticket, ticket.file) == MAP_FAILED) {
    Fail("the host cannot share %zu bytes", block.size);
  }
  return exported[block.id] = ticket;
}

uintptr_t Import(const Ticket& ticket) {
  Require(ticket.process != getpid(), CUDA_ERROR_INVALID_CONTEXT);
  const std::string path =
      "/proc/" + std::to_string(ticket.process) + "/fd/" + std::to_string(ticket.file);
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  Require(file >= 0, CUDA_ERROR_INVALID_HANDLE);
  void* pages = MapShared(nullptr, ticket, file);
  close(file);
  Require(pages != MAP_FAILED, CUDA_ERROR_MAP_FAILED);
  const auto base = reinterpret_cast<uintptr_t>(pages);
  AdoptBlock(MemoryKind::kImported, base, ticket.size, CUDA_ERROR_MAP_FAILED);
  return base;
}

}  // namespace

extern "C" {

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr address) {
  return Call(__func__, [&] {
    const uintptr_t base = FindBlock(address).value_or(Block{}).base;
    const Ticket ticket = Export(BlockAt(base, {MemoryKind::kDevice}));
    Out(handle) = {};
    std::memcpy(handle->reserved, &ticket, sizeof ticket);
  });
}

CUresult cuIpcOpenMemHandle(CUdeviceptr* address, CUipcMemHandle handle, unsigned) {
  return Call(__func__, [&] {
    Ticket ticket{};
    std::memcpy(&ticket, handle.reserved, sizeof ticket);
    Out(address) = Import(ticket);
  });
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
  return Call(__func__, [&] {
    const size_t size = BlockAt(address, {MemoryKind::kImported}).size;
    FreeBlock(address, {MemoryKind::kImported});
    munmap(reinterpret_cast<void*>(address), size);
  });
}

}  // extern "C"
}  // namespace gpuguard::sim
