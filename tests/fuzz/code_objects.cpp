// Input: an AMD code object, or a bundle of them.

#include "hooks/hip/code_object.h"
#include "tests/fuzz/target.h"

namespace gpuguard::fuzz {
namespace {

void Run(std::string_view input) {
  hooks::Layouts once;
  once.Read(input);
  hooks::Layouts twice = once;
  twice.Add(once);
  for (const char* kernel : {"Store", ""}) {
    const std::optional<hooks::Layout> layout = once.Find(kernel);
    Require(layout.has_value() == twice.Find(kernel).has_value(), "a copy does not differ");
    for (const log::Parameter& parameter : layout.value_or(hooks::Layout())) {
      Require(parameter.is_pointer == 0 || parameter.size == sizeof(void*), "a pointer is whole");
    }
  }
}

}  // namespace
}  // namespace gpuguard::fuzz

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  gpuguard::fuzz::Run(gpuguard::fuzz::View(data, size));
  return 0;
}
