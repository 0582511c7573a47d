#include "cli/selftest/library.h"

#include <dlfcn.h>
#include <glob.h>
#include <link.h>

#include <cstdlib>
#include <filesystem>
#include <span>

#include "base/status.h"
#include "cli/selftest/outcome.h"

namespace gpuguard::selftest {
namespace {

constexpr int kDevicesUnavailable = 46;

void AddMatches(const std::string& folder, std::string_view pattern,
                std::vector<std::string>& files) {
  std::string literal;
  for (const char letter : folder)
    literal += Contains("*?[\\", {&letter, 1}) ? Cat('\\', letter) : Cat(letter);
  glob_t found{};
  if (glob(Cat(literal, '/', pattern).c_str(), 0, nullptr, &found) == 0) {
    for (const char* file : std::span(found.gl_pathv, found.gl_pathc)) files.emplace_back(file);
  }
  globfree(&found);
}

// By the loader's search, then in toolkits, then in the wheels of the user's environment.
std::vector<std::string> Places(std::initializer_list<const char*> names,
                                std::initializer_list<const char*> variables, const char* toolkit,
                                std::string_view wheels) {
  std::vector<std::string> roots;
  const auto add = [&](const char* variable) {
    const char* root = getenv(variable);
    if (root != nullptr && *root != '\0') roots.emplace_back(root);
  };
  for (const char* variable : variables) add(variable);
  roots.emplace_back(toolkit);
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) add(variable);

  std::vector<std::string> files(names.begin(), names.end());
  for (const std::string& root : roots) {
    for (const char* name : names) {
      AddMatches(root, Cat("lib*/", name), files);
      AddMatches(root, Cat("lib/python3*/site-packages/", wheels, "/lib/", name), files);
    }
  }
  return files;
}

}  // namespace

std::optional<Library> Library::Open(const std::string& file, std::string& why_not) {
  if (void* handle = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) return Library(handle);
  const char* error = dlerror();
  why_not = error != nullptr ? error : Cat(file, " cannot be loaded");
  return std::nullopt;
}

std::optional<Library> Library::Open(const std::vector<std::string>& files, std::string& why_not) {
  for (const std::string& file : files) {
    std::string error;
    if (const auto library = Open(file, error)) return library;
    if (why_not.empty() && !error.starts_with(Cat(file, ": cannot open"))) why_not = error;
  }
  return std::nullopt;
}

void* Library::Find(const char* name) const {
  return *name != '\0' ? dlsym(handle_, name) : nullptr;
}

void* Library::FindUnhooked(const char* name) const {
  for (const char* version : {"libcudart.so.13", "libcudart.so.12", "libcudart.so.11.0"}) {
    if (void* function = dlvsym(handle_, name, version)) return function;
  }
  return nullptr;
}

std::string Library::path() const {
  link_map* map = nullptr;
  return dlinfo(handle_, RTLD_DI_LINKMAP, &map) == 0 ? std::filesystem::absolute(map->l_name) : "";
}

std::vector<std::string> PlacesOf(Vendor vendor) {
  if (vendor == Vendor::kCuda) return {"libcuda.so.1"};
  return Places({"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so"},
                {"ROCM_PATH", "HIP_PATH"}, "/opt/rocm", "*");
}

std::vector<std::string> PlacesOfCudaRuntime() {
  return Places({"libcudart.so.13", "libcudart.so.12", "libcudart.so.11.0"},
                {"CUDA_HOME", "CUDA_PATH"}, "/usr/local/cuda", "nvidia/*");
}

std::string VersionText(Vendor vendor, int version) {
  return vendor == Vendor::kHip ? Cat(version / 10'000'000, '.', version / 100'000 % 100)
                                : Cat(version / 1000, '.', version / 10 % 100);
}

void RequireSuccess(Vendor vendor, const char* function, int status) {
  if (status == kSuccess) return;
  const std::string text = Cat(function, " gave ", ErrorName(vendor, status));
  // That says nothing about gpuguard.
  if (status == kOutOfMemory || status == kDevicesUnavailable) {
    GiveUp(text, "; is another program using the GPU?");
  }
  Fail(text);
}

void SkipForLackOf(const char* function) { Skip("this version has no ", function); }

}  // namespace gpuguard::selftest
