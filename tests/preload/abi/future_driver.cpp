// A driver from after our time: it answers with forms of functions that have no rows.

#include <cstdint>
#include <string_view>

extern "C" {

int cuCtxSynchronize() { return 0; }
int cuLaunchKernel_v9() { return 1; }
int cuMemAlloc_v9() { return 2; }
int cuMemcpyByTeleport() { return 3; }

int cuGetProcAddress_v2(const char* symbol, void** out, int, uint64_t, int* result) {
  const std::string_view name = symbol;
  *out = reinterpret_cast<void*>(name == "cuLaunchKernel" ? cuLaunchKernel_v9
                                 : name == "cuMemAlloc"   ? cuMemAlloc_v9
                                                          : cuMemcpyByTeleport);
  *result = 0;
  return 0;
}
}
