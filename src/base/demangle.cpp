#include <cxxabi.h>

#include <csetjmp>
#include <cstdlib>
#include <memory>

#include "base/function_name.h"
#include "base/own_stack.h"

using DemangledPart = void(const char* part, size_t size, void* context);

#ifdef GPUGUARD_HAS_LIBIBERTY
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int cplus_demangle_v3_callback(const char* name, int options, DemangledPart* add,
                                          void* context);
#else
// What __cxa_demangle is built on. Only the static C++ runtime, which both products use, exports
// it. NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::weak]] int __gcclibcxx_demangle_callback(const char* name, DemangledPart* add,
                                                           void* context);
#endif

namespace gpuguard {
namespace {

// The C++ runtime has the same demangler as libiberty, but refuses anything longer than this, since
// the stack that it needs grows with the name.
constexpr size_t kOrdinaryName = 1024;
constexpr size_t kStackForEachByte = 1024;
constexpr size_t kLongestMangled = size_t{256} << 10;
// A name can refer to its own parts, so that 300 bytes demangle to terabytes.
constexpr size_t kLongestName = size_t{1} << 20;

struct Sink {
  std::string text;
  std::jmp_buf give_up;
};

void Add(const char* part, size_t size, void* context) {
  Sink& sink = *static_cast<Sink*>(context);
  // The demangler is C, and holds nothing but its stack.
  if (sink.text.size() > kLongestName) std::longjmp(sink.give_up, 1);
  sink.text.append(part, size);
}

bool DemangleInto(Sink& sink, const char* name) {
  if (setjmp(sink.give_up) != 0) return false;
#ifdef GPUGUARD_HAS_LIBIBERTY
  constexpr int kParameters = 1 << 0;         // DMGL_PARAMS
  constexpr int kNoRecursionLimit = 1 << 18;  // DMGL_NO_RECURSE_LIMIT
  return cplus_demangle_v3_callback(name, kParameters | kNoRecursionLimit, Add, &sink) != 0;
#else
  if (__gcclibcxx_demangle_callback != nullptr) {
    return __gcclibcxx_demangle_callback(name, Add, &sink) == 0;
  }
  const std::unique_ptr<char, void (*)(void*)> demangled(
      abi::__cxa_demangle(name, nullptr, nullptr, nullptr), std::free);
  if (demangled) sink.text = demangled.get();
  return demangled != nullptr;
#endif
}

// Numba hangs a hundred letters of encoded compiler flags on each name as [abi:...].
std::string WithoutAbiTags(std::string_view name) {
  std::string plain;
  for (size_t tag = 0; (tag = name.find("[abi:")) != std::string_view::npos;) {
    const size_t end = name.find(']', tag);
    if (end == std::string_view::npos) break;
    plain += name.substr(0, tag);
    name.remove_prefix(end + 1);
  }
  return plain.append(name);
}

}  // namespace

std::string Demangle(const std::string& name) {
  // Without the prefix it would be read as a type, and a kernel called "f" would become "float".
  if (!name.starts_with("_Z") || name.size() > kLongestMangled ||
      name.find('\0') != std::string::npos) {
    return name;
  }
  Sink sink{};
  bool whole = false;
  const auto demangle = [&] { whole = DemangleInto(sink, name.c_str()); };
  if (name.size() <= kOrdinaryName) {
    demangle();
  } else {
    RunOnOwnStack(name.size() * kStackForEachByte, demangle);
  }
  return whole ? WithoutAbiTags(sink.text) : name;
}

}  // namespace gpuguard
