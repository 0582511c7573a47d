#include "cli/selftest/catcher.h"

#include "gpuguard/gpuguard.h"

namespace gpuguard::selftest {

void gpuguard_selftest_allocate(int (*allocate)(uint64_t*, size_t), Allocation* request) {
  try {
    request->status = allocate(&request->block, request->bytes);
  } catch (const OutOfMemory& error) {
    request->thrown_bytes = error.bytes();
  }
}

}  // namespace gpuguard::selftest
