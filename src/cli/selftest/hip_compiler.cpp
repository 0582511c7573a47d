#include "cli/selftest/hip_compiler.h"

#include <array>
#include <filesystem>

#include "cli/selftest/kernel_text.h"
#include "cli/selftest/outcome.h"

namespace gpuguard::selftest {
namespace {

// Older versions have it inside HIP's own library.
Library FindCompiler(const Library& hip) {
  if (hip.Find("hiprtcCreateProgram") != nullptr) return hip;
  const std::filesystem::path path = hip.path();
  std::string name = path.filename();
  name = Cat("libhiprtc", name.substr(std::min(name.find(".so"), name.size())));
  std::string why_not;
  for (const std::string& file : {(path.parent_path() / name).string(),
                                  (path.parent_path() / "libhiprtc.so").string(), name}) {
    if (const auto compiler = Library::Open(file, why_not)) return *compiler;
  }
  GiveUp("hipRTC is needed to compile the kernels: ", why_not);
}

// Such as "gfx90a:sramecc+:xnack-". Its place among the properties changes between versions, but
// it is the only such text behind the product's name.
std::string ArchitectureOf(const Library& hip, int device) {
  constexpr size_t kNameBytes = 256;
  alignas(uint64_t) std::array<char, 8192> properties{};
  const auto get = reinterpret_cast<int (*)(void*, int)>(hip.Find("hipGetDeviceProperties"));
  if (get == nullptr || get(properties.data(), device) != 0) return "";
  const size_t at = std::string_view(properties.data(), properties.size()).find("gfx", kNameBytes);
  return at != std::string_view::npos ? &properties[at] : "";
}

template <class... Arguments>
bool Succeeds(const Library& compiler, const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(compiler.Find(name));
  if (function == nullptr) GiveUp(compiler.path(), " has no ", name);
  return function(arguments...) == 0;
}

std::string Fetch(const Library& compiler, void* program, const std::string& getter) {
  size_t size = 0;
  if (!Succeeds(compiler, Cat(getter, "Size").c_str(), program, &size) || size == 0) return "";
  std::string bytes(size, '\0');
  return Succeeds(compiler, getter.c_str(), program, bytes.data()) ? bytes : "";
}

}  // namespace

std::string CompileForHip(const Library& hip, int device) {
  const Library compiler = FindCompiler(hip);
  // With no option, hipRTC looks for the current GPU by itself.
  const std::string architecture = ArchitectureOf(hip, device);
  const std::string option = Cat("--gpu-architecture=", architecture);
  std::array options = {option.c_str()};
  const char* const* none = nullptr;
  void* program = nullptr;
  if (!Succeeds(compiler, "hiprtcCreateProgram", &program, kHipSource, "kernels.hip", 0, none,
                none)) {
    GiveUp("hiprtcCreateProgram failed");
  }
  const bool compiled = Succeeds(compiler, "hiprtcCompileProgram", program,
                                 architecture.empty() ? 0 : 1, options.data());
  std::string code = compiled ? Fetch(compiler, program, "hiprtcGetCode") : "";
  if (code.empty()) {
    const std::string log = Fetch(compiler, program, "hiprtcGetProgramLog");
    GiveUp("hipRTC could not compile the kernels: ", Shorten(Trim(log.c_str()), 400));
  }
  return code;
}

}  // namespace gpuguard::selftest
