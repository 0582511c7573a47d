// Input: a core dump of NVIDIA's.

#include "analysis/coredump/dump.h"
#include "tests/fuzz/target.h"

namespace gpuguard::fuzz {
namespace {

void Run(std::string_view input) {
  const auto read = [input](uint64_t offset, std::span<char> buffer) {
    Require(offset <= input.size() && buffer.size() <= input.size() - offset, "reads stay inside");
    input.copy(buffer.data(), buffer.size(), offset);
    return true;
  };
  const std::optional<log::Dump> dump = coredump::ReadDump(coredump::Source(input.size(), read));
  if (!dump) return;
  Require(dump->exception != 0 || dump->kernel.empty(), "only an exception names a kernel");
  Require(dump->block.has_value() == !dump->lanes.empty(), "a block comes with its threads");
}

}  // namespace
}  // namespace gpuguard::fuzz

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  gpuguard::fuzz::Run(gpuguard::fuzz::View(data, size));
  return 0;
}
