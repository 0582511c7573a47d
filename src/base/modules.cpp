// Says which file a loaded object came from.
#include "base/modules.h"

#include <sys/auxv.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "base/build_id.h"
#include "base/clock.h"
#include "base/elf_file.h"
#include "base/loader.h"
#include "base/mappings.h"

namespace gpuguard {
namespace {

std::string MappedPath(uintptr_t address) {
  for (const Mapping& mapping : ReadMappings()) {
    if (mapping.begin <= address && address < mapping.end) return mapping.path;
  }
  return {};
}

std::string RealPath(const char* name) {
  const std::unique_ptr<char, void (*)(void*)> path(realpath(name, nullptr), std::free);
  return path ? path.get() : "";
}

// The loader's name may be relative to a folder that the process has left, or lead through a link
// that has since been changed. The kernel's name is sure, but takes milliseconds to find in a
// process with thousands of mappings.
std::string PathOf(const LoadedObject& object, uintptr_t begin, const std::string& build_id) {
  const bool is_program = object.name[0] == '\0';
  std::string named = RealPath(is_program ? "/proc/self/exe" : object.name);
  if (!build_id.empty() && ElfFile(named).BuildId() == build_id) return named;
  if (std::string mapped = MappedPath(begin); !mapped.empty()) return mapped;
  // There is no /proc, or no descriptor to spare.
  if (object.name[0] == '/') return object.name;
  return is_program && named.empty() ? RealPath(reinterpret_cast<const char*>(getauxval(AT_EXECFN)))
                                     : named;
}

std::string BuildId(const LoadedObject& object) {
  for (const Elf64_Phdr& segment : object.segments) {
    const uintptr_t address = object.bias + segment.p_vaddr;
    if (segment.p_type != PT_NOTE || !object.Maps(address, segment.p_filesz)) continue;
    std::string id =
        BuildIdInNotes({reinterpret_cast<const char*>(address), segment.p_filesz}, segment.p_align);
    if (!id.empty()) return id;
  }
  return {};
}

}  // namespace

std::optional<LoadedModule> ModuleAt(uintptr_t address) {
  const std::optional<LoadedObject> object = ObjectAt(address);
  if (!object) return std::nullopt;
  LoadedModule module;
  module.bias = object->bias;
  module.begin = UINTPTR_MAX;
  for (const Elf64_Phdr& segment : object->segments) {
    if (segment.p_type != PT_LOAD) continue;
    module.begin = std::min(module.begin, object->bias + segment.p_vaddr);
    module.end = std::max(module.end, object->bias + segment.p_vaddr + segment.p_memsz);
  }

  Module& file = module.file;
  file.build_id = BuildId(*object);
  file.path = PathOf(*object, module.begin, file.build_id);
  if (file.path.empty()) return std::nullopt;  // The vDSO has no file.

  constexpr std::string_view kDeleted = " (deleted)";
  if (struct stat status; stat(file.path.c_str(), &status) == 0) {
    file.file_size = status.st_size;
    file.modified_ns = Nanoseconds(status.st_mtim);
  } else if (file.path.ends_with(kDeleted)) {
    // Size and time stay 0: whatever has this name now is not what was loaded.
    file.path.resize(file.path.size() - kDeleted.size());
  }
  return module;
}

}  // namespace gpuguard
