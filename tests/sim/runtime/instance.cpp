#include "tests/sim/runtime/instance.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <cstring>

#include "tests/sim/generated.h"
#include "tests/sim/model/breaks.h"

namespace gpuguard::sim {
namespace {

constexpr int kDeviceLimit = 16;
constexpr int kFirstPerThreadVersion = 7000;

Driver drivers[2];
std::atomic<int> start_error;
std::atomic<CUcontext> primaries[kDeviceLimit];
thread_local cudaError_t last_error = cudaSuccess;

template <class Function>
bool Fetch(PFN_cuGetProcAddress_v12000 find, const char* name, int version, bool per_thread,
           Function* out) {
  if (per_thread && version < kFirstPerThreadVersion) version = kFirstPerThreadVersion;
  const int flags =
      per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : CU_GET_PROC_ADDRESS_DEFAULT;
  void* function = nullptr;
  find(name, &function, version, flags, nullptr);
  *out = reinterpret_cast<Function>(function);
  return function != nullptr;
}

bool IsInDriver(PFN_cuMemAlloc_v3020 function) {
  Dl_info module;
  return dladdr(reinterpret_cast<void*>(function), &module) != 0 &&
         std::strstr(module.dli_fname, "/libcuda.so") != nullptr;
}

// The handshake of NVIDIA's runtime: one dlsym, a probe, and then the resolver through itself.
int LoadDriver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) return cudaErrorInsufficientDriver;
  auto find = reinterpret_cast<PFN_cuGetProcAddress_v12000>(dlsym(library, "cuGetProcAddress_v2"));
  if (find == nullptr) return cudaErrorInsufficientDriver;
  if (Broken(Break::kPrivateRoute)) {
    const auto get =
        reinterpret_cast<decltype(&cuGetExportTable)>(dlsym(library, "cuGetExportTable"));
    const void* table = nullptr;
    get(&table, nullptr);
    find = reinterpret_cast<PFN_cuGetProcAddress_v12000>(const_cast<void*>(table));
  }
  PFN_cuGetProcAddress_v11030 unused = nullptr;
  Fetch(find, "", 0, false, &unused);
  Fetch(find, "cuGetProcAddress", 11030, false, &unused);
  if (!Fetch(find, "cuGetProcAddress", 12000, false, &find)) return cudaErrorInsufficientDriver;

  bool complete = true;
  for (int per_thread = 0; per_thread < 2; ++per_thread) {
    Driver& driver = drivers[per_thread];
    driver.GetProcAddress = find;
#define SIM_FETCH(name, version) \
  complete &= Fetch(find, "cu" #name, version, per_thread != 0, &driver.name);
    SIM_DRIVER_FUNCTIONS(SIM_FETCH)
#undef SIM_FETCH
  }
  if (!complete) return cudaErrorInsufficientDriver;
  if (Broken(Break::kRuntimeSelfCheck) && !IsInDriver(drivers[0].MemAlloc)) {
    return cudaErrorSoftwareValidityNotEstablished;
  }
  return drivers[0].Init(0);
}

}  // namespace

int Start() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] {
    start_error = LoadDriver();
    // Objects that were built before the first call are destroyed after the runtime has gone.
    if (start_error == 0) std::atexit([] { start_error = cudaErrorCudartUnloading; });
  });
  return start_error;
}

int StartContext() {
  SIM_TRY(Start());
  CUcontext context = nullptr;
  SIM_TRY(drivers[0].CtxGetCurrent(&context));
  if (context != nullptr) return 0;
  SIM_TRY(PrimaryContext(0, &context));
  return drivers[0].CtxSetCurrent(context);
}

const Driver& GetDriver(bool per_thread) { return drivers[per_thread]; }

int PrimaryContext(int device, CUcontext* context) {
  if (device < 0 || device >= kDeviceLimit) return cudaErrorInvalidDevice;
  *context = primaries[device];
  if (*context != nullptr) return 0;
  SIM_TRY(drivers[0].DevicePrimaryCtxRetain(context, device));
  primaries[device] = *context;
  return 0;
}

int CurrentDevice(int* device) {
  if (device == nullptr) return cudaErrorInvalidValue;
  CUcontext context = nullptr;
  SIM_TRY(drivers[0].CtxGetCurrent(&context));
  *device = 0;
  return context != nullptr ? drivers[0].CtxGetDevice(device) : 0;
}

cudaError_t Finish(int error) {
  const auto result = static_cast<cudaError_t>(error);
  if (result != cudaSuccess && result != cudaErrorNotReady) last_error = result;
  return result;
}

extern "C" {

cudaError_t cudaPeekAtLastError() {
  Finish(Start());
  return last_error;
}

cudaError_t cudaGetLastError() {
  Finish(Start());
  const cudaError_t error = last_error;
  last_error = cudaSuccess;
  return error;
}

const char* cudaGetErrorName(cudaError_t error) {
  const char* name = ErrorName(kRuntimeErrors, error);
  return name != nullptr ? name : "unrecognized error code";
}

const char* cudaGetErrorString(cudaError_t error) {
  const char* text = ErrorText(kRuntimeErrors, error);
  return text != nullptr ? text : "unrecognized error code";
}

}  // extern "C"
}  // namespace gpuguard::sim
