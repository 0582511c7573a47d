#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <memory>
#include <new>

namespace gpuguard {

// For a table that is read at random, where finding the page costs as much as fetching the entry.
// A large one has a mapping of its own, so that the advice never stays on the host's heap.
template <class T>
struct HugePageAllocator {
  using value_type = T;

  HugePageAllocator() = default;
  template <class Other>
  explicit HugePageAllocator(const HugePageAllocator<Other>& /*other*/) {}
  bool operator==(const HugePageAllocator&) const = default;

  T* allocate(size_t count) {
    if (count < kFewestMapped) return std::allocator<T>().allocate(count);
    const size_t bytes = count * sizeof(T);
    void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) throw std::bad_alloc();
    madvise(pages, bytes, MADV_HUGEPAGE);
    return static_cast<T*>(pages);
  }

  void deallocate(T* items, size_t count) {
    if (count < kFewestMapped) return std::allocator<T>().deallocate(items, count);
    munmap(items, count * sizeof(T));
  }

 private:
  static constexpr size_t kFewestMapped = (size_t{4} << 20) / sizeof(T);
};

}  // namespace gpuguard
