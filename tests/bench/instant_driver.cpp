// A driver whose calls cost nothing, so that a benchmark measures gpuguard alone.
#include <cstddef>
#include <cstdint>

extern "C" {

int cuMemAlloc_v2(uintptr_t* block, size_t bytes) {
  static uintptr_t next = uintptr_t{1} << 44;
  *block = next += bytes;
  return 0;
}

int cuMemFree_v2(uintptr_t /*block*/) { return 0; }

}  // extern "C"
