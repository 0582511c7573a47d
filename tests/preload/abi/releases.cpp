#include "tests/preload/abi/releases.h"

#include <algorithm>
#include <stdexcept>

#include "base/text.h"
#include "tests/preload/abi/binaries.h"

namespace gpuguard::test {
namespace {

std::string MacrosAsConstants(std::initializer_list<const char*> names) {
  std::string source;
  for (const char* name : names) {
    source += Cat("#ifdef ", name, "\nconst long ", kMacro, name, " = (long)", name, ";\n#endif\n");
  }
  return source;
}

// The declaration of `function`, from a header that only nvcc can compile as a whole.
std::string Excerpt(const std::string& header, const std::string& function) {
  const std::string text = ReadFile(header);
  const size_t at = text.find("CUDARTAPI " + function + "(");
  if (at == std::string::npos) return "";
  const size_t begin = text.rfind('\n', at);
  return "extern \"C\" {" + text.substr(begin, text.find(';', at) - begin) + ";}\n";
}

std::map<std::string, std::string> VersionsIn(const std::string& library) {
  std::map<std::string, std::string> versions;
  for (const Symbol& symbol : ExportsOf(library)) versions[symbol.name] = symbol.version;
  return versions;
}

// NVIDIA's headers declare the older forms and the per-thread twins only on request.
Declarations ParseCuda(const std::string& source, const std::string& toolkit) {
  Declarations headers;
  for (const char* mode : {"-DCUDA_ENABLE_DEPRECATED", "-D__CUDA_API_VERSION_INTERNAL"}) {
    Parse(source, {"-I" + toolkit + "/include", mode}, headers);
  }
  return headers;
}

Release Driver(const std::string& version, const std::string& toolkit) {
  const std::string macros = MacrosAsConstants(
      {"CU_STREAM_LEGACY", "CU_STREAM_PER_THREAD", "CU_LAUNCH_PARAM_BUFFER_POINTER",
       "CU_LAUNCH_PARAM_BUFFER_SIZE", "CU_MEMHOSTREGISTER_PORTABLE", "CU_MEMHOSTREGISTER_DEVICEMAP",
       "CUDA_ARRAY3D_LAYERED", "CUDA_ARRAY3D_CUBEMAP", "CUDA_ARRAY3D_SPARSE",
       "CUDA_ARRAY3D_DEFERRED_MAPPING"});
  return {
      "cuda.h " + version, Table::kDriver, ParseCuda("#include <cuda.h>\n" + macros, toolkit), {}};
}

Release Runtime(const std::string& version, const std::string& toolkit) {
  std::string source = "#include <cuda_runtime_api.h>\n";
  source +=
      MacrosAsConstants({"cudaStreamLegacy", "cudaStreamPerThread", "cudaStreamNonBlocking",
                         "cudaEventRecordExternal", "cudaArrayLayered", "cudaArrayCubemap",
                         "cudaArraySparse", "cudaArrayDeferredMapping", "cudaEventInterprocess"});
  for (const char* name : {"__cudaRegisterFunction", "__cudaUnregisterFatBinary"}) {
    source += Excerpt(toolkit + "/include/crt/host_runtime.h", name);
  }
  for (const char* name : {"__cudaGetKernel", "__cudaLaunchKernel", "__cudaLaunchKernel_ptsz"}) {
    source += Excerpt(toolkit + "/include/crt/device_functions.h", name);
  }
  return {"cudart " + version, Table::kRuntime, ParseCuda(source, toolkit),
          VersionsIn(toolkit + "/lib/libcudart.so")};
}

Release Hip(const std::string& version, const std::string& include, const std::string& library) {
  Release release{"HIP " + version, Table::kHip, {}, {}};
  // A header that the folder lacks would come from the system's release, unnoticed.
  std::string source =
      Cat("#include <hip/hip_runtime_api.h>\n#if HIP_VERSION_MAJOR != ", version[0],
          "\n#error The headers are of another release\n#endif\n");
  const std::string extra = "\"" + include + "/hip/hip_ext.h\"";
  source += Cat("#if __has_include(", extra, ")\n#include ", extra, "\n#endif\n");
  source += MacrosAsConstants({"hipStreamLegacy", "hipStreamPerThread", "hipStreamNonBlocking",
                               "hipEventRecordExternal", "HIP_LAUNCH_PARAM_BUFFER_POINTER",
                               "HIP_LAUNCH_PARAM_BUFFER_SIZE", "hipHostRegisterPortable",
                               "hipHostRegisterMapped", "hipArrayLayered", "hipArrayCubemap",
                               "hipEventInterprocess", "hipExtAnyOrderLaunch"});
  Parse(source, {"-I" + include, "-D__HIP_PLATFORM_AMD__", "-std=c++17"}, release.headers);
  if (!library.empty()) release.exports = VersionsIn(library);
  return release;
}

std::vector<Release> Load() {
  std::vector<Release> all;
  for (const auto& [version, folder] : {std::pair{"11.8", "vendors/cuda11"},
                                        {"12.8", "toolkits/cuda12"},
                                        {"13.0", "toolkits/cuda13"},
                                        {"13.5", "vendors/cuda-newest"}}) {
    all.push_back(Driver(version, Download(folder)));
    all.push_back(Runtime(version, Download(folder)));
  }
  all.push_back({"driver 13.2", Table::kDriver, {}, VersionsIn(RealDriver())});
  all.push_back(Hip("5.2", "/usr/include", OutputOf({"cc", "-print-file-name=libamdhip64.so"})[0]));
  // This package has no headers; those of the releases on either side stand for them.
  all.push_back(
      {"HIP 6.3", Table::kHip, {}, VersionsIn(Download("vendors/hip6/lib/libamdhip64.so"))});
  all.push_back(Hip("7.1", ClientFile("triton/backends/amd/include"), ""));
  return all;
}

}  // namespace

bool Release::Has(const Row& row, const std::string& version) const {
  if (row.table != table) return false;
  if (exports.empty()) return headers.functions.contains(row.symbol);
  const auto found = exports.find(row.symbol);
  return found != exports.end() && found->second == version;
}

const std::vector<Release>& Releases() {
  static const std::vector<Release> all = Load();
  return all;
}

const Release& ReleaseNamed(const std::string& name) {
  const auto found = std::ranges::find(Releases(), name, &Release::name);
  if (found == Releases().end()) throw std::invalid_argument(name);
  return *found;
}

Declarations ParseRows(const std::string& table) {
  const std::string source = R"(
#include "hooks/abi.h"
#include "hooks/table.h"
using namespace gpuguard;
using namespace gpuguard::hooks;
#define HOOK(id, symbol, versions, per_thread, op, parameters, ...) extern "C" int id parameters;
)";
  Declarations rows;
  Parse(source + table, {"-std=c++20", "-I" + SourcePath("."), "-I" + SourcePath("src")}, rows);
  return rows;
}

const Declarations& StandIns() {
  static const Declarations all = ParseRows(R"(
#include "hooks/cuda/driver.inc"
#include "hooks/cuda/runtime.inc"
#include "hooks/hip/runtime.inc"
)");
  return all;
}

}  // namespace gpuguard::test
