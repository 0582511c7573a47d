// Locking the program's own pages, so that a GPU can reach them.
#include "tests/sim/hsa/pinning.h"

#include <hsa/hsa_ext_amd.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <set>
#include <vector>

#include "tests/sim/hsa/handles.h"
#include "tests/sim/model/memory.h"

namespace gpuguard::sim::hsa {
namespace {

// A GPU gets an address of its own for locked memory; hipHostUnregister of HIP 5.2 aborts if it is
// the host's. Private pages cannot be mapped twice, so that address is only reserved, and is
// translated wherever it is used.
class LockedPages {
 public:
  // Returns the GPU's address, or 0.
  uintptr_t Lock(uintptr_t address, size_t size) {
    const Range pages{address & -page_size_, (address + size + page_size_ - 1) & -page_size_};
    const size_t bytes = pages.end - pages.begin;
    // msync is a way to ask whether every page is mapped.
    if (msync(reinterpret_cast<void*>(pages.begin), bytes, MS_ASYNC) != 0) return 0;
    void* alias = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (alias == MAP_FAILED) return 0;

    const std::lock_guard guard(mutex_);
    locked_.insert(address);
    mappings_.push_back({address, pages, {AddressOf(alias), AddressOf(alias) + bytes}});
    AdoptNewPages(pages);
    return AddressOf(alias) + address - pages.begin;
  }

  bool Unlock(uintptr_t address) {
    const std::lock_guard guard(mutex_);
    if (locked_.extract(address).empty()) return false;
    // The call does not say which of several locks it undoes.
    if (locked_.contains(address)) return true;
    std::erase_if(mappings_, [address](const Mapping& mapping) {
      const auto [begin, end] = mapping.alias;
      return mapping.address == address && munmap(reinterpret_cast<void*>(begin), end - begin) == 0;
    });
    std::erase_if(blocks_,
                  [this](Range block) { return !IsLocked(block) && Release(block.begin); });
    return true;
  }

  uintptr_t Translate(uintptr_t address) {
    const std::lock_guard guard(mutex_);
    for (const Mapping& mapping : mappings_) {
      if (mapping.alias.Holds(address, 1)) {
        return mapping.pages.begin + address - mapping.alias.begin;
      }
    }
    return address;
  }

 private:
  struct Mapping {
    uintptr_t address;
    Range pages;
    Range alias;
  };

  // HIP locks pageable memory for each large copy, so locks overlap. The model's blocks may not.
  void AdoptNewPages(Range pages) {
    for (uintptr_t page = pages.begin; page < pages.end; page += page_size_) {
      const uintptr_t begin = page;
      while (page < pages.end && !FindBlock(page)) page += page_size_;
      if (page == begin) continue;
      if (!Adopt({.base = begin, .size = page - begin, .kind = MemoryKind::kRegistered})) {
        Fail("locking pages that hold part of another block is not implemented");
      }
      blocks_.push_back({begin, page});
    }
  }

  bool IsLocked(Range block) const {
    return std::ranges::any_of(mappings_, [block](const Mapping& mapping) {
      return mapping.pages.begin < block.end && block.begin < mapping.pages.end;
    });
  }

  const uintptr_t page_size_ = sysconf(_SC_PAGESIZE);
  std::mutex mutex_;
  std::multiset<uintptr_t> locked_;
  std::vector<Mapping> mappings_;
  std::vector<Range> blocks_;
};

LockedPages& GetLockedPages() {
  static auto& pages = *new LockedPages;
  return pages;
}

}  // namespace

uintptr_t ToHostAddress(uintptr_t address) { return GetLockedPages().Translate(address); }

void* AllocateWholePages(size_t bytes) {
  const size_t page = getpagesize();
  const size_t size = (bytes / page + 1) * page;
  return std::memset(std::aligned_alloc(page, size), 0, size);
}

extern "C" {

hsa_status_t hsa_amd_memory_lock_to_pool(void* memory, size_t size, hsa_agent_t*, int,
                                         hsa_amd_memory_pool_t, uint32_t, void** on_agents) {
  if (memory == nullptr || size == 0 || on_agents == nullptr) {
    return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
  *on_agents = reinterpret_cast<void*>(GetLockedPages().Lock(AddressOf(memory), size));
  return *on_agents != nullptr ? HSA_STATUS_SUCCESS : HSA_STATUS_ERROR_OUT_OF_RESOURCES;
}

hsa_status_t hsa_amd_memory_unlock(void* memory) {
  if (memory != nullptr && !GetLockedPages().Unlock(AddressOf(memory))) {
    Fail("hsa_amd_memory_unlock: %p is not locked", memory);
  }
  return HSA_STATUS_SUCCESS;
}

}  // extern "C"
}  // namespace gpuguard::sim::hsa
