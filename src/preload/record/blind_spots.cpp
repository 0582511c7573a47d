#include "preload/record/blind_spots.h"

#include <atomic>
#include <cstdlib>

#include "base/elf_file.h"
#include "base/mappings.h"
#include "base/text.h"

namespace gpuguard::preload {
namespace {

constinit std::atomic<uint32_t> known = 0;

// nvcc lists a file's relocatable device code in this section, which stripping keeps. It links the
// device runtime in only where a kernel calls that.
bool HoldsDeviceRuntime(const std::string& path) {
  const ElfFile file(path);
  const Elf64_Shdr* modules = file.Section("__nv_module_id");
  return modules != nullptr && Contains(file.Read(*modules), "_cuda_device_runtime_");
}

}  // namespace

void NoteUnseenWork(log::BlindSpot how) noexcept { known |= how; }

void LookForArmedDump() noexcept {
  const char* setting = getenv("CUDA_ENABLE_COREDUMP_ON_EXCEPTION");
  if (setting != nullptr && *setting != '\0' && std::string_view(setting) != "0") {
    NoteUnseenWork(log::kDumpArmed);
  }
}

void LookForUnseenCudaWork() {
  LookForArmedDump();
  for (const Mapping& mapping : ReadMappings()) {
    const std::string& path = mapping.path;
    if (!mapping.executable || path.empty()) continue;
    // It runs the program's code in the program's context, through the driver's private interfaces.
    if (Contains(path, "/libnvoptix.so")) NoteUnseenWork(log::kOptix);
    if (HoldsDeviceRuntime(path)) NoteUnseenWork(log::kDynamicParallelism);
  }
}

uint32_t UnseenWork() noexcept { return known; }

}  // namespace gpuguard::preload
