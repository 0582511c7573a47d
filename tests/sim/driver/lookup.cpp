// cuGetProcAddress and the names of errors. All of these work before cuInit.
#include <cstring>
#include <utility>

#include "tests/sim/driver/call.h"
#include "tests/sim/generated.h"
#include "tests/sim/model/breaks.h"

namespace gpuguard::sim {
namespace {

CUresult Find(const char* name, void** function, int version, cuuint64_t flags,
              CUdriverProcAddressQueryResult* status) {
  if (name == nullptr || function == nullptr || version > CUDA_VERSION ||
      flags > CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  *function = nullptr;
  auto result = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  // For each name, the oldest form comes first, and the per-thread forms last. Like NVIDIA's
  // driver, this falls back on a legacy form only for a name that has no per-thread one.
  bool per_thread = false;
  for (const EntryPoint* entry = kEntryPoints; entry->name != nullptr; ++entry) {
    if (std::strcmp(entry->name, name) != 0) continue;
    if (entry->per_thread && flags != CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) break;
    if (std::exchange(per_thread, entry->per_thread) != entry->per_thread) *function = nullptr;
    result = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
    if (entry->version <= version) *function = reinterpret_cast<void*>(entry->function);
  }
  OutIfWanted(status, *function != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS : result);
  return CUDA_SUCCESS;
}

CUresult Answer(const char* text, const char** out) {
  OutIfWanted(out, text);
  return text != nullptr && out != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

extern "C" {

CUresult cuGetProcAddress_v2(const char* name, void** function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult* status) {
  Trace(__func__);
  return Find(name, function, version, flags, status);
}

#undef cuGetProcAddress
CUresult cuGetProcAddress(const char* name, void** function, int version, cuuint64_t flags) {
  Trace(__func__);
  const CUresult result = Find(name, function, version, flags, nullptr);
  return result == CUDA_SUCCESS && *function == nullptr ? CUDA_ERROR_NOT_FOUND : result;
}

// The tables are undocumented, so there are none. NVIDIA's compiler libraries ask, and do without.
CUresult cuGetExportTable(const void** table, const CUuuid*) {
  Trace(__func__);
  if (Broken(Break::kPrivateRoute)) {
    OutIfWanted(table, reinterpret_cast<const void*>(cuGetProcAddress_v2));
    return CUDA_SUCCESS;
  }
  OutIfWanted(table, nullptr);
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuGetErrorName(CUresult error, const char** name) {
  Trace(__func__);
  return Answer(ErrorName(kDriverErrors, error), name);
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  Trace(__func__);
  return Answer(ErrorText(kDriverErrors, error), text);
}

}  // extern "C"
}  // namespace gpuguard::sim
