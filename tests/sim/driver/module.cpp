// Modules and libraries. Each holds whatever name is asked of it; its image only gives layouts.
#include <unistd.h>

#include <fstream>
#include <iterator>
#include <string>

#include "tests/sim/driver/context.h"
#include "tests/sim/driver/function.h"
#include "tests/sim/driver/image.h"
#include "tests/sim/model/twins.h"

// Stands behind a CUlibrary too, which has no context.
struct CUmod_st {
  static constexpr char kNoun[] = "module or library";

  CUcontext context = nullptr;
  gpuguard::sim::Layouts layouts;
  std::map<std::string, CUfunction> functions;
  std::map<std::string, gpuguard::sim::Range> variables;
};

namespace gpuguard::sim {
namespace {

using Module = CUmod_st;

constexpr size_t kForeignVariableBytes = 1 << 20;

CUmodule Load(const void* image, CUcontext context) {
  Require(image != nullptr);
  Layouts layouts = [&] {
    const Unlocked unlocked;
    return ReadLayouts(image);
  }();
  CUmodule module = Handles<Module>::Create();
  module->layouts = std::move(layouts);
  module->context = context;
  return module;
}

CUmodule LoadFile(const char* path, CUcontext context) {
  Require(access(&Out(path), R_OK) == 0, CUDA_ERROR_FILE_NOT_FOUND);
  std::ifstream file(path, std::ios::binary);
  return Load(std::string(std::istreambuf_iterator<char>(file), {}).c_str(), context);
}

void Unload(const void* handle) {
  for (const auto& [name, function] : Handles<Module>::Get(handle).functions) {
    for (const auto& [context, instance] : function->instances)
      Handles<Function>::Destroy(instance);
    Handles<Function>::Destroy(function);
  }
  Handles<Module>::Destroy(handle);
}

CUfunction FindFunction(const void* handle, const char* name) {
  Require(name != nullptr);
  const Layouts& layouts = Handles<Module>::Get(handle).layouts;
  const auto found = layouts.find(name);
  const auto layout = found != layouts.end() ? found->second : std::vector<Parameter>{};
  auto kernel = [&] {
    const Unlocked unlocked;
    return std::make_shared<const Kernel>(name, layout);
  }();
  Module& module = Handles<Module>::Get(handle);
  CUfunction& function = module.functions[name];
  if (function == nullptr) {
    function = Handles<Function>::Create();
    function->kernel = std::move(kernel);
    function->context = module.context;
    if (module.context != nullptr) function->PlaceCode();
  }
  return function;
}

void FindVariable(CUdeviceptr* address, size_t* size, const void* handle, const char* name) {
  Require(name != nullptr);
  const Range twin = [&] {
    const Unlocked unlocked;
    return FindTwinVariable(name);
  }();
  const int device = CurrentContext().device;
  Range& range = Handles<Module>::Get(handle).variables[name];
  if (range.begin == 0) {
    range = twin;
    if (range.begin == 0) {
      range.begin = reinterpret_cast<uintptr_t>(new char[kForeignVariableBytes]());
      range.end = range.begin + kForeignVariableBytes;
    }
    Adopt({.base = range.begin,
           .size = range.end - range.begin,
           .kind = MemoryKind::kVariable,
           .device = device,
           .granted = ~0U});
  }
  OutIfWanted(address, range.begin);
  OutIfWanted(size, range.end - range.begin);
}

}  // namespace

extern "C" {

CUresult cuModuleLoad(CUmodule* module, const char* path) {
  return Call(__func__, [&] { Out(module) = LoadFile(path, &CurrentContext()); });
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return Call(__func__, [&] { Out(module) = Load(image, &CurrentContext()); });
}

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned, CUjit_option*, void**) {
  return Call(__func__, [&] { Out(module) = Load(image, &CurrentContext()); });
}

CUresult cuModuleLoadFatBinary(CUmodule* module, const void* image) {
  return Call(__func__, [&] { Out(module) = Load(image, &CurrentContext()); });
}

CUresult cuModuleUnload(CUmodule module) {
  return Call(__func__, [&] { Unload(module); });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return Call(__func__, [&] { Out(function) = FindFunction(module, name); });
}

CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* size, CUmodule module, const char* name) {
  return Call(__func__, [&] { FindVariable(address, size, module, name); });
}

CUresult cuModuleGetLoadingMode(CUmoduleLoadingMode* mode) {
  return Query(__func__, [&] { Out(mode) = CU_MODULE_LAZY_LOADING; });
}

CUresult cuLibraryLoadData(CUlibrary* library, const void* image, CUjit_option*, void**, unsigned,
                           CUlibraryOption*, void**, unsigned) {
  return Query(__func__, [&] { Out(library) = reinterpret_cast<CUlibrary>(Load(image, nullptr)); });
}

CUresult cuLibraryLoadFromFile(CUlibrary* library, const char* path, CUjit_option*, void**,
                               unsigned, CUlibraryOption*, void**, unsigned) {
  return Query(__func__,
               [&] { Out(library) = reinterpret_cast<CUlibrary>(LoadFile(path, nullptr)); });
}

CUresult cuLibraryUnload(CUlibrary library) {
  return Query(__func__, [&] { Unload(library); });
}

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  return Query(__func__,
               [&] { Out(kernel) = reinterpret_cast<CUkernel>(FindFunction(library, name)); });
}

CUresult cuLibraryGetGlobal(CUdeviceptr* address, size_t* size, CUlibrary library,
                            const char* name) {
  return Call(__func__, [&] { FindVariable(address, size, library, name); });
}

}  // extern "C"
}  // namespace gpuguard::sim
