#include "tests/sim/model/options.h"

#include <atomic>
#include <cstdlib>

#include "tests/sim/model/diagnostics.h"

namespace gpuguard::sim {
namespace {

std::string Text(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

uint64_t Number(const char* variable, uint64_t fallback, uint64_t limit) {
  const std::string text = Text(variable);
  if (text.empty()) return fallback;
  char* end = nullptr;
  const uint64_t value = std::strtoull(text.c_str(), &end, 10);
  if (*end != '\0' || value > limit) {
    Fail("%s must be a whole number up to %lu, not '%s'", variable, limit, text.c_str());
  }
  return value;
}

Options Read() {
  Options options;
  options.fault = Text("SIMGPU_FAULT");
  options.fault_code = static_cast<int>(Number("SIMGPU_FAULT_CODE", 0, 999));
  options.fault_kind = Text("SIMGPU_FAULT_KIND");
  options.fault_assert = Text("SIMGPU_FAULT_ASSERT");
  options.fault_size = Number("SIMGPU_FAULT_SIZE", 0, UINT32_MAX);
  options.fault_skip = Number("SIMGPU_FAULT_SKIP", 0, UINT32_MAX);
  options.memory = Number("SIMGPU_MEMORY", options.memory, uint64_t{1} << 46);
  options.instant = Number("SIMGPU_INSTANT", 0, 1) != 0;
  options.devices = static_cast<int>(Number("SIMGPU_DEVICES", options.devices, kMaxDevices));
  options.trace = Text("SIMGPU_TRACE");
  options.twin = Text("SIMGPU_TWIN");
  options.truth = Text("SIMGPU_TRUTH");
  options.seed = Number("SIMGPU_SEED", 0, UINT32_MAX);
  if (!Text("SIMGPU_PACE").empty()) options.pace = Number("SIMGPU_PACE", 0, 10000);
  options.no_stream_writes = Number("SIMGPU_NO_STREAM_WRITES", 0, 1) != 0;
  options.no_pinning = Number("SIMGPU_NO_PINNING", 0, 1) != 0;
  options.hang = Text("SIMGPU_HANG");
  options.loading_waits =
      Number("SIMGPU_LOADING_WAITS", 0, 1) != 0 && Text("CUDA_MODULE_LOADING") != "EAGER";
  options.pageable = Number("SIMGPU_PAGEABLE", 0, 1) != 0;
  options.integrated = Number("SIMGPU_INTEGRATED", 0, 1) != 0;
  options.coherent = Number("SIMGPU_COHERENT", 0, 1) != 0;
  options.pageable = options.pageable || options.coherent;
  options.requests = Text("SIMGPU_REQUESTS");
  options.mps = Number("SIMGPU_MPS", 0, 1) != 0;
  options.driver_version = static_cast<int>(Number("SIMGPU_DRIVER_VERSION", 0, 99999));
  return options;
}

}  // namespace

const Options& GetOptions() {
  static const auto& options = *new Options(Read());
  return options;
}

bool FaultsBySize(uint64_t size) {
  static std::atomic<uint64_t> runs;
  return size != 0 && size == GetOptions().fault_size && runs++ >= GetOptions().fault_skip;
}

}  // namespace gpuguard::sim
