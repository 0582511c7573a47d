#include <cxxabi.h>

#include <csetjmp>
#include <cstdlib>

#include "symbols/symbolizer.h"

// What __cxa_demangle is built on. Only the static C++ runtime, which both products use, exports
// it. NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::weak]] int __gcclibcxx_demangle_callback(const char* name,
                                                           void (*add)(const char*, size_t, void*),
                                                           void* context);

namespace gpuguard::symbols {
namespace {

// A name can refer to its own parts, so that 300 bytes demangle to terabytes.
constexpr size_t kLongestName = size_t{256} << 10;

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
  return __gcclibcxx_demangle_callback(name, Add, &sink) == 0;
}

}  // namespace

std::string Demangle(const std::string& name) {
  // Without the prefix it would be read as a type, and a kernel called "f" would become "float".
  if (!name.starts_with("_Z") || name.find('\0') != std::string::npos) return name;
  if (__gcclibcxx_demangle_callback != nullptr) {
    Sink sink{};
    return DemangleInto(sink, name.c_str()) ? sink.text : name;
  }
  const std::unique_ptr<char, void (*)(void*)> demangled(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return demangled ? demangled.get() : name;
}

}  // namespace gpuguard::symbols
