#include "tests/sim/model/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <map>
#include <mutex>
#include <utility>

#include "tests/sim/model/diagnostics.h"
#include "tests/sim/model/options.h"

namespace gpuguard::sim {
namespace {

struct Table {
  std::mutex mutex;
  std::map<uintptr_t, Block> blocks;
  uint64_t used[kMaxDevices] = {};
  bool peers[kMaxDevices][kMaxDevices] = {};
  uint64_t last_id = 0;
};

std::atomic<uint64_t> table_version;

Table& GetTable() {
  static auto& table = *new Table;
  return table;
}

size_t RoundUp(size_t size) { return (size + kGranule - 1) / kGranule * kGranule; }

// The gap after a block keeps an overrun from landing in its neighbour.
size_t MappedSize(size_t size) { return RoundUp(size) + (size_t{1} << 20); }

bool OwnsPages(MemoryKind kind) { return kind <= MemoryKind::kPinned; }

uint64_t HostMemory() { return uint64_t(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE); }

const Block* AtOrBefore(const Table& table, uintptr_t address) {
  auto after = table.blocks.upper_bound(address);
  return after == table.blocks.begin() ? nullptr : &(--after)->second;
}

Range HostPage(uintptr_t address) {
  const auto size = static_cast<uintptr_t>(getpagesize());
  const uintptr_t page = address - address % size;
  unsigned char state = 0;
  return mincore(reinterpret_cast<void*>(page), 1, &state) == 0 ? Range{page, page + size}
                                                                : Range{};
}

bool MayTouch(const Table& table, int device, const Block& block) {
  if ((block.granted >> device & 1) != 0) return true;
  if (block.kind == MemoryKind::kMapped) return false;
  if (block.on_host() || block.kind == MemoryKind::kManaged) return true;
  return block.device == device || table.peers[device][block.device];
}

}  // namespace

void* Allocate(MemoryKind kind, int device, size_t size) {
  TraceRequest(size);
  const bool charged = kind == MemoryKind::kDevice;
  if (charged ? !Charge(device, size) : size > HostMemory()) return nullptr;
  void* base = mmap(nullptr, MappedSize(size), PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (base == MAP_FAILED) {
    if (charged) Refund(device, size);
    return nullptr;
  }
  Adopt({.base = reinterpret_cast<uintptr_t>(base), .size = size, .kind = kind, .device = device});
  return base;
}

bool Adopt(Block block) {
  Table& table = GetTable();
  const std::lock_guard lock(table.mutex);
  const Block* before = AtOrBefore(table, block.base + block.size - 1);
  if (before != nullptr && before->base + before->size > block.base) return false;
  block.id = ++table.last_id;
  table.blocks[block.base] = block;
  return true;
}

bool Release(uintptr_t base) {
  Table& table = GetTable();
  std::unique_lock lock(table.mutex);
  const auto node = table.blocks.extract(base);
  ++table_version;
  lock.unlock();
  if (node.empty()) return false;
  const Block& block = node.mapped();
  if (OwnsPages(block.kind)) munmap(reinterpret_cast<void*>(base), MappedSize(block.size));
  if (block.kind == MemoryKind::kDevice && !block.retired) Refund(block.device, block.size);
  return true;
}

void Retire(uintptr_t base) {
  Table& table = GetTable();
  const std::lock_guard lock(table.mutex);
  Block& block = table.blocks.at(base);
  block.retired = true;
  table.used[block.device] -= RoundUp(block.size);
}

bool Charge(int device, size_t size) {
  Table& table = GetTable();
  const std::lock_guard lock(table.mutex);
  const uint64_t left = GetOptions().memory - table.used[device];
  if (size > left || RoundUp(size) > left) return false;
  table.used[device] += RoundUp(size);
  return true;
}

void Refund(int device, size_t size) {
  Table& table = GetTable();
  const std::lock_guard lock(table.mutex);
  table.used[device] -= RoundUp(size);
}

uint64_t UsedBytes(int device) {
  Table& table = GetTable();
  const std::lock_guard lock(table.mutex);
  return table.used[device];
}

std::optional<Block> FindBlock(uintptr_t address) {
  Table& table = GetTable();
  const std::lock_guard lock(table.mutex);
  const Block* block = AtOrBefore(table, address);
  if (block == nullptr || !block->Holds(address, 1)) return std::nullopt;
  return *block;
}

std::vector<Block> BlocksOf(int device) {
  Table& table = GetTable();
  const std::lock_guard lock(table.mutex);
  std::vector<Block> found;
  for (const auto& [base, block] : table.blocks) {
    if (block.device == device) found.push_back(block);
  }
  return found;
}

void Grant(uintptr_t base, int device, bool allowed) {
  Table& table = GetTable();
  const std::lock_guard lock(table.mutex);
  uint32_t& granted = table.blocks.at(base).granted;
  granted = allowed ? granted | 1U << device : granted & ~(1U << device);
  ++table_version;
}

bool SetPeerAccess(int device, int peer, bool allowed) {
  Table& table = GetTable();
  const std::lock_guard lock(table.mutex);
  ++table_version;
  return std::exchange(table.peers[device][peer], allowed);
}

Range Reachable(int device, uintptr_t address) {
  Table& table = GetTable();
  const std::lock_guard lock(table.mutex);
  const Block* block = AtOrBefore(table, address);
  if (GetOptions().pageable &&
      (block == nullptr || address - block->base >= MappedSize(block->size))) {
    return HostPage(address);
  }
  if (block == nullptr || !MayTouch(table, device, *block)) return {};
  const size_t size = OwnsPages(block->kind) ? RoundUp(block->size) : block->size;
  const Range range{block->base, block->base + size};
  return range.Holds(address, 1) ? range : Range{};
}

uint64_t TableVersion() { return table_version.load(std::memory_order_relaxed); }

}  // namespace gpuguard::sim
