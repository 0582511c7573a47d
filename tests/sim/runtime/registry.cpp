#include "tests/sim/runtime/registry.h"

#include <pthread.h>

#include <unordered_map>
#include <vector>

namespace gpuguard::sim {
namespace {

struct Binary {
  const void* image;
  CUlibrary library = nullptr;
  std::vector<const void*> keys = {};
};

struct Entry {
  Binary* binary = nullptr;
  const char* name = nullptr;
  size_t variable_size = 0;
  CUkernel kernel = nullptr;
  // The function that was used last, and its context.
  CUfunction function = nullptr;
  CUcontext context = nullptr;
};

pthread_mutex_t registry_mutex = PTHREAD_MUTEX_INITIALIZER;

// Holds the lock while it exists. Never keep one across a driver call, which may load a library.
class Registry {
 public:
  Registry() { Lock(); }
  ~Registry() { Unlock(); }

  static void Lock() { pthread_mutex_lock(&registry_mutex); }
  static void Unlock() { pthread_mutex_unlock(&registry_mutex); }

  std::unordered_map<const void*, Entry>& entries() const {
    static auto& entries = *new std::unordered_map<const void*, Entry>;
    return entries;
  }
};

// A forked child unregisters its binaries when it exits.
[[gnu::constructor]] void KeepLockAcrossFork() {
  pthread_atfork(Registry::Lock, Registry::Unlock, Registry::Unlock);
}

void Register(const void* key, const Entry& entry) {
  const Registry registry;
  if (registry.entries().emplace(key, entry).second) entry.binary->keys.push_back(key);
}

Entry Read(const void* key) {
  const Registry registry;
  const auto found = registry.entries().find(key);
  return found != registry.entries().end() ? found->second : Entry{};
}

int LoadBinary(Binary& binary, CUlibrary* library) {
  *library = (Registry(), binary.library);
  if (*library != nullptr) return 0;
  SIM_TRY(GetDriver(false).LibraryLoadData(library, binary.image, nullptr, nullptr, 0, nullptr,
                                           nullptr, 0));
  const Registry registry;
  if (binary.library == nullptr) binary.library = *library;
  *library = binary.library;
  return 0;
}

int FindKernel(const void* key, CUkernel* kernel) {
  Entry entry = Read(key);
  if (entry.binary == nullptr || entry.variable_size != 0) return cudaErrorInvalidDeviceFunction;
  if (entry.kernel == nullptr) {
    CUlibrary library = nullptr;
    SIM_TRY(LoadBinary(*entry.binary, &library));
    SIM_TRY(GetDriver(false).LibraryGetKernel(&entry.kernel, library, entry.name));
    Registry().entries()[key].kernel = entry.kernel;
    Register(entry.kernel, entry);
  }
  *kernel = entry.kernel;
  return 0;
}

cudaError_t GetKernel(cudaKernel_t* kernel, const void* entry) {
  return CallWithoutContext([&](const Driver&) { return FindKernel(entry, kernel); });
}

}  // namespace

int FindFunction(const void* entry, CUfunction* function) {
  const Driver& cu = GetDriver(false);
  CUcontext context = nullptr;
  SIM_TRY(cu.CtxGetCurrent(&context));
  if (const Entry known = Read(entry); known.context == context) {
    *function = known.function;
    return 0;
  }
  CUkernel kernel = nullptr;
  SIM_TRY(FindKernel(entry, &kernel));
  SIM_TRY(cu.KernelGetFunction(function, kernel));
  const Registry registry;
  registry.entries()[entry].function = *function;
  registry.entries()[entry].context = context;
  return 0;
}

const void* FindStub(CUkernel kernel) {
  const Registry registry;
  for (const auto& [key, entry] : registry.entries()) {
    if (kernel != nullptr && entry.kernel == kernel && key != kernel) return key;
  }
  return nullptr;
}

int FindSymbol(const void* symbol, size_t offset, size_t size, void** address) {
  const Entry entry = Read(symbol);
  if (entry.variable_size == 0) return cudaErrorInvalidSymbol;
  if (offset > entry.variable_size || size > entry.variable_size - offset)
    return cudaErrorInvalidValue;
  CUlibrary library = nullptr;
  SIM_TRY(LoadBinary(*entry.binary, &library));
  CUdeviceptr base = 0;
  SIM_TRY(GetDriver(false).LibraryGetGlobal(&base, nullptr, library, entry.name));
  *address = reinterpret_cast<void*>(base + offset);
  return 0;
}

extern "C" {

void** __cudaRegisterFatBinary(void* image) { return reinterpret_cast<void**>(new Binary{image}); }

void __cudaRegisterFatBinaryEnd(void**) {}

char __cudaInitModule(void**) { return 1; }

void __cudaRegisterFunction(void** binary, const char* stub, char*, const char* name, int, uint3*,
                            uint3*, dim3*, dim3*, int*) {
  Register(stub, {.binary = reinterpret_cast<Binary*>(binary), .name = name});
}

void __cudaRegisterVar(void** binary, char* shadow, char*, const char* name, int, size_t size, int,
                       int) {
  Register(shadow,
           {.binary = reinterpret_cast<Binary*>(binary), .name = name, .variable_size = size});
}

void __cudaUnregisterFatBinary(void** handle) {
  const Binary* binary = reinterpret_cast<Binary*>(handle);
  for (const void* key : binary->keys) Registry().entries().erase(key);
  if (binary->library != nullptr && Start() == 0) GetDriver(false).LibraryUnload(binary->library);
  delete binary;
}

cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* entry) {
  return GetKernel(kernel, entry);
}

cudaError_t cudaGetKernel(cudaKernel_t* kernel, const void* entry) {
  return GetKernel(kernel, entry);
}

// A library is a Binary, and is never unloaded. Options are hints.
cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code, cudaJitOption*, void**,
                                unsigned, cudaLibraryOption*, void**, unsigned) {
  return CallWithoutContext([&](const Driver& cu) -> int {
    CUlibrary loaded = nullptr;
    if (library == nullptr) return cudaErrorInvalidValue;
    SIM_TRY(cu.LibraryLoadData(&loaded, code, nullptr, nullptr, 0, nullptr, nullptr, 0));
    *library = reinterpret_cast<cudaLibrary_t>(new Binary{code, loaded});
    return 0;
  });
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  return CallWithoutContext([&](const Driver& cu) -> int {
    auto* binary = reinterpret_cast<Binary*>(library);
    if (binary == nullptr) return cudaErrorInvalidResourceHandle;
    SIM_TRY(cu.LibraryGetKernel(kernel, binary->library, name));
    Register(*kernel, {.binary = binary, .kernel = *kernel});
    return 0;
  });
}

cudaError_t cudaGetFuncBySymbol(cudaFunction_t* function, const void* entry) {
  return Call([&](const Driver&) { return FindFunction(entry, function); });
}

cudaError_t cudaGetSymbolAddress(void** address, const void* symbol) {
  return Call([&](const Driver&) { return FindSymbol(symbol, 0, 0, address); });
}

}  // extern "C"
}  // namespace gpuguard::sim
