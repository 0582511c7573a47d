// Loading code objects, and looking up their kernels and variables.
#include "tests/sim/hsa/executables.h"

#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>

#include "tests/sim/hsa/code_object.h"
#include "tests/sim/hsa/handles.h"
#include "tests/sim/hsa/pinning.h"
#include "tests/sim/hsa/runtime_kernels.h"
#include "tests/sim/model/twins.h"

namespace gpuguard::sim::hsa {
namespace {

constexpr std::string_view kDescriptorSuffix = ".kd";

using Reader = std::span<const uint8_t>;

struct Symbol {
  std::string name;
  Range memory;
  bool is_kernel = false;
};

struct Executable {
  std::unique_ptr<void, decltype(&std::free)> image{nullptr, std::free};
  std::map<std::string, Symbol> symbols;
};

std::mutex kernels_mutex;

auto& Kernels() {
  static auto& kernels = *new std::map<uint64_t, std::shared_ptr<const LoadedKernel>>;
  return kernels;
}

void AddKernel(uint64_t kernel_object, const std::string& symbol,
               const std::vector<Parameter>& parameters) {
  const auto kernel = std::make_shared<LoadedKernel>();
  kernel->name = symbol.substr(0, symbol.size() - kDescriptorSuffix.size());
  kernel->parameters = parameters;
  if (!IsRuntimeKernel(kernel->name)) kernel->model.emplace(kernel->name);
  const std::lock_guard lock(kernels_mutex);
  Kernels()[kernel_object] = kernel;
}

// A twin's kernels use the twin's variable, so copies must too. It is one for all the devices.
Range PlaceVariable(const std::string& name, Range in_image) {
  const Range in_twin = FindTwinVariable(name.c_str());
  if (in_twin.begin == 0) return in_image;
  Adopt({.base = in_twin.begin,
         .size = in_twin.end - in_twin.begin,
         .kind = MemoryKind::kVariable,
         .granted = UINT32_MAX});
  return in_twin;
}

void Load(const CodeObject& object, int device, Executable& executable) {
  executable.image.reset(AllocateWholePages(object.image.size()));
  std::memcpy(executable.image.get(), object.image.data(), object.image.size());
  const uintptr_t base = AddressOf(executable.image.get());
  Adopt(
      {.base = base, .size = object.image.size(), .kind = MemoryKind::kVariable, .device = device});
  for (const auto& [name, offsets] : object.symbols) {
    const Range memory{base + offsets.begin, base + offsets.end};
    if (const auto kernel = object.kernels.find(name); kernel != object.kernels.end()) {
      AddKernel(memory.begin, name, kernel->second);
      executable.symbols[name] = {name, memory, true};
    } else {
      executable.symbols[name] = {name, PlaceVariable(name, memory), false};
    }
  }
}

}  // namespace

std::shared_ptr<const LoadedKernel> FindKernel(uint64_t kernel_object) {
  const std::lock_guard lock(kernels_mutex);
  const auto found = Kernels().find(kernel_object);
  return found != Kernels().end() ? found->second : nullptr;
}

extern "C" {

hsa_status_t hsa_code_object_reader_create_from_memory(const void* file, size_t size,
                                                       hsa_code_object_reader_t* reader) {
  if (file == nullptr || size == 0 || reader == nullptr) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  reader->handle = AddressOf(new Reader(static_cast<const uint8_t*>(file), size));
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_code_object_reader_destroy(hsa_code_object_reader_t reader) {
  delete &ObjectOf<Reader>(reader);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_create_alt(hsa_profile_t, hsa_default_float_rounding_mode_t,
                                       const char*, hsa_executable_t* executable) {
  executable->handle = AddressOf(new Executable);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_load_agent_code_object(hsa_executable_t handle, hsa_agent_t agent,
                                                   hsa_code_object_reader_t reader, const char*,
                                                   hsa_loaded_code_object_t* loaded) {
  auto& executable = ObjectOf<Executable>(handle);
  if (executable.image) Fail("several code objects in one executable are not implemented");
  std::optional<CodeObject> object = ReadCodeObject(ObjectOf<Reader>(reader));
  if (!object) return HSA_STATUS_ERROR_INVALID_CODE_OBJECT;
  Load(*object, DeviceOf(agent), executable);
  if (loaded != nullptr) loaded->handle = handle.handle;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_freeze(hsa_executable_t, const char*) { return HSA_STATUS_SUCCESS; }

hsa_status_t hsa_executable_destroy(hsa_executable_t handle) {
  const std::unique_ptr<Executable> executable(&ObjectOf<Executable>(handle));
  Release(AddressOf(executable->image.get()));
  const std::lock_guard lock(kernels_mutex);
  for (const auto& [name, symbol] : executable->symbols) Kernels().erase(symbol.memory.begin);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_get_symbol_by_name(hsa_executable_t handle, const char* name,
                                               const hsa_agent_t*, hsa_executable_symbol_t* out) {
  const auto& symbols = ObjectOf<Executable>(handle).symbols;
  const auto found = symbols.find(name);
  if (found == symbols.end()) return HSA_STATUS_ERROR_INVALID_SYMBOL_NAME;
  out->handle = AddressOf(&found->second);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_iterate_symbols(hsa_executable_t handle,
                                            hsa_status_t (*visit)(hsa_executable_t,
                                                                  hsa_executable_symbol_t, void*),
                                            void* data) {
  for (const auto& [name, symbol] : ObjectOf<Executable>(handle).symbols) {
    if (const hsa_status_t status = visit(handle, {AddressOf(&symbol)}, data)) return status;
  }
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_symbol_get_info(hsa_executable_symbol_t handle,
                                            hsa_executable_symbol_info_t attribute, void* value) {
  const auto& symbol = ObjectOf<Symbol>(handle);
  switch (attribute) {
    case HSA_EXECUTABLE_SYMBOL_INFO_TYPE:
      return Put<uint32_t>(value,
                           symbol.is_kernel ? HSA_SYMBOL_KIND_KERNEL : HSA_SYMBOL_KIND_VARIABLE);
    case HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH:
      return Put<uint32_t>(value, symbol.name.size());
    case HSA_EXECUTABLE_SYMBOL_INFO_NAME:
      symbol.name.copy(static_cast<char*>(value), symbol.name.size());
      return HSA_STATUS_SUCCESS;
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT:
    case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS:
      return Put<uint64_t>(value, symbol.memory.begin);
    case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE:
      return Put<uint32_t>(value, symbol.memory.end - symbol.memory.begin);
    case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_IS_CONST:
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_DYNAMIC_CALLSTACK:
      return Put<bool>(value, false);
    default:
      Fail("hsa_executable_symbol_get_info: attribute %#x is not implemented", attribute);
  }
}

}  // extern "C"
}  // namespace gpuguard::sim::hsa
