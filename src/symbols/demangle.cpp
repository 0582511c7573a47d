#include <cxxabi.h>

#include <cstdlib>

#include "symbols/symbolizer.h"

namespace gpuguard::symbols {

std::string Demangle(const std::string& name) {
  // Without the prefix it would be read as a type, and a kernel called "f" would become "float".
  if (!name.starts_with("_Z") || name.find('\0') != std::string::npos) return name;
  const std::unique_ptr<char, void (*)(void*)> demangled(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return demangled ? demangled.get() : name;
}

}  // namespace gpuguard::symbols
