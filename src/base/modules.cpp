// Says which file a loaded object came from.
#include "base/modules.h"

#include <sys/auxv.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "base/build_id.h"
#include "base/descriptor.h"
#include "base/loader.h"

namespace gpuguard {
namespace {

// The kernel's name for the file mapped at `address`. The loader's name may be relative to a folder
// that the process has left, or lead through a link that has since been changed.
std::string MappedPath(uintptr_t address) {
  // Not through stdio, whose list of files another thread may hold locked for good.
  const std::string maps = ReadStart("/proc/self/maps", SIZE_MAX);
  std::string path;
  for (size_t at = 0, end = 0; (end = maps.find('\n', at)) != std::string::npos; at = end + 1) {
    char* rest = nullptr;
    const uintptr_t begin = std::strtoull(&maps[at], &rest, 16);
    if (address < begin || address >= std::strtoull(rest + 1, nullptr, 16)) continue;
    if (const size_t slash = maps.find('/', at); slash < end)
      path = maps.substr(slash, end - slash);
    break;
  }
  constexpr std::string_view kNewline = "\\012";
  for (size_t at = 0; (at = path.find(kNewline, at)) != std::string::npos;) {
    path.erase(at, kNewline.size() - 1)[at] = '\n';
  }
  return path;
}

// For a process with no /proc, or no descriptor to spare.
std::string LoaderPath(const LoadedObject& object) {
  const auto resolve = [](const char* name) -> std::string {
    const std::unique_ptr<char, void (*)(void*)> path(realpath(name, nullptr), std::free);
    return path ? path.get() : "";
  };
  if (object.name[0] == '/') return object.name;
  if (object.name[0] != '\0') return resolve(object.name);
  std::string path = resolve("/proc/self/exe");
  return path.empty() ? resolve(reinterpret_cast<const char*>(getauxval(AT_EXECFN))) : path;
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
  file.path = MappedPath(module.begin);
  if (file.path.empty()) file.path = LoaderPath(*object);
  if (file.path.empty()) return std::nullopt;  // The vDSO has no file.

  constexpr std::string_view kDeleted = " (deleted)";
  if (struct stat status; stat(file.path.c_str(), &status) == 0) {
    file.file_size = status.st_size;
    file.modified_ns = status.st_mtim.tv_sec * uint64_t{1'000'000'000} + status.st_mtim.tv_nsec;
  } else if (file.path.ends_with(kDeleted)) {
    // Size and time stay 0: whatever has this name now is not what was loaded.
    file.path.resize(file.path.size() - kDeleted.size());
  }
  return module;
}

}  // namespace gpuguard
