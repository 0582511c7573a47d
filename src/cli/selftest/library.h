#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/vendor_abi.h"
#include "log/format.h"

// Finding and calling the vendors' libraries. Only child processes start a driver, since one that
// is in trouble can hang or abort.
namespace gpuguard::selftest {

class Library {
 public:
  // Nothing if it cannot be loaded; `why_not` then has the loader's words. It is never unloaded.
  static std::optional<Library> Open(const std::string& file, std::string& why_not);
  // The first that can be loaded. `why_not` is set only if one is there, but broken.
  static std::optional<Library> Open(const std::vector<std::string>& files, std::string& why_not);

  // By dlsym, where the preload puts its hooks in the functions' place.
  void* Find(const char* name) const;
  // Past the preload's hooks, by the symbol version that NVIDIA's runtimes name after themselves.
  void* FindUnhooked(const char* name) const;
  std::string path() const;

 private:
  explicit Library(void* handle) : handle_(handle) {}

  void* handle_;
};

// The files to try, the likeliest first.
std::vector<std::string> PlacesOf(Vendor vendor);
std::vector<std::string> PlacesOfCudaRuntime();

// From the number that a vendor gives for its version.
std::string VersionText(Vendor vendor, int version);

// Ends the check unless `status` is a success.
void RequireSuccess(Vendor vendor, const char* function, int status);
[[noreturn]] void SkipForLackOf(const char* function);

template <class Signature>
class Function;

template <class... Parameters>
class Function<int(Parameters...)> {
 public:
  Function(Vendor vendor, const char* name, void* address)
      : vendor_(vendor), name_(name), address_(reinterpret_cast<int (*)(Parameters...)>(address)) {}

  explicit operator bool() const { return address_ != nullptr; }
  const char* name() const { return name_; }
  auto address() const { return address_; }

  int Try(Parameters... arguments) const {
    if (address_ == nullptr) SkipForLackOf(name_);
    return address_(arguments...);
  }

  void operator()(Parameters... arguments) const { Require(Try(arguments...)); }
  void Require(int status) const { RequireSuccess(vendor_, name_, status); }

 private:
  Vendor vendor_;
  const char* name_;
  int (*address_)(Parameters...);
};

// The CUDA driver, or HIP.
struct Api {
  Vendor vendor;
  Library library;

  bool hip() const { return vendor == Vendor::kHip; }

#define CALL(ours, cuda_name, hip_name, parameters)                   \
  Function<int parameters> ours{vendor, hip() ? hip_name : cuda_name, \
                                library.Find(hip() ? hip_name : cuda_name)};
#include "cli/selftest/calls.inc"
#undef CALL
};

}  // namespace gpuguard::selftest
