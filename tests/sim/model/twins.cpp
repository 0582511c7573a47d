#include "tests/sim/model/twins.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <map>
#include <mutex>
#include <span>
#include <string>

#include "tests/sim/model/diagnostics.h"
#include "tests/sim/model/options.h"

namespace gpuguard::sim {
namespace {

std::vector<std::string> Candidates(std::string_view symbol) {
  std::vector<std::string> paths;
  // An installed command has no twin beside it.
  if (symbol.find("selftest_") != std::string_view::npos) {
    paths.emplace_back(SIM_LIB_DIR "/selftest.twin");
  }
  if (!GetOptions().twin.empty()) paths.push_back(GetOptions().twin);
  std::string program(PATH_MAX, '\0');
  program.resize(std::max<ssize_t>(0, readlink("/proc/self/exe", program.data(), program.size())));
  paths.push_back(program + ".twin");
  dl_iterate_phdr(
      [](dl_phdr_info* module, size_t, void* out) {
        const std::string path = module->dlpi_name;
        if (!path.empty()) static_cast<std::vector<std::string>*>(out)->push_back(path + ".twin");
        return 0;
      },
      &paths);
  return paths;
}

int Measure(dl_phdr_info* module, size_t, void* out) {
  Twin& twin = *static_cast<Twin*>(out);
  Range image{UINTPTR_MAX, 0};
  size_t thread_local_bytes = 0;
  for (const auto& segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
    if (segment.p_type == PT_TLS) thread_local_bytes = segment.p_memsz;
    if (segment.p_type != PT_LOAD) continue;
    image.begin = std::min(image.begin, module->dlpi_addr + segment.p_vaddr);
    image.end = std::max(image.end, module->dlpi_addr + segment.p_vaddr + segment.p_memsz);
  }
  if (!image.Holds(reinterpret_cast<uintptr_t>(twin.table), 1)) return 0;
  twin.image = image;
  twin.thread_local_bytes = thread_local_bytes;
  return 1;
}

Twin Load(const std::string& path) {
  Twin twin;
  if (path != GetOptions().twin && access(path.c_str(), F_OK) != 0) return twin;
  twin.handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (twin.handle == nullptr) Fail("%s", dlerror());
  twin.table = static_cast<const TwinTable*>(dlsym(twin.handle, "simgpu_twin"));
  if (twin.table == nullptr) Fail("%s is not a twin", path.c_str());
  dl_iterate_phdr(Measure, &twin);
  return twin;
}

}  // namespace

std::vector<const Twin*> LoadTwins(std::string_view symbol) {
  static std::mutex mutex;
  static auto& known = *new std::map<std::string, Twin>;
  std::vector<const Twin*> twins;
  for (const std::string& path : Candidates(symbol)) {
    std::unique_lock lock(mutex);
    auto found = known.find(path);
    if (found == known.end()) {
      // A constructor that launches a kernel holds the loader's lock, and then wants ours.
      lock.unlock();
      const Twin twin = Load(path);
      lock.lock();
      found = known.emplace(path, twin).first;
    }
    if (found->second.table != nullptr) twins.push_back(&found->second);
  }
  return twins;
}

Range FindTwinVariable(const char* name) {
  for (const Twin* twin : LoadTwins(name)) {
    void* address = dlsym(twin->handle, name);
    if (address == nullptr) dlerror();
    const auto begin = reinterpret_cast<uintptr_t>(address);
    Dl_info module;
    void* symbol = nullptr;
    if (twin->image.Holds(begin, 1) && dladdr1(address, &module, &symbol, RTLD_DL_SYMENT) != 0) {
      return {begin, begin + static_cast<ElfW(Sym)*>(symbol)->st_size};
    }
  }
  return {};
}

}  // namespace gpuguard::sim
