// The few calls that we make ourselves on CUDA. They go to the driver, which has no last error.

#include <atomic>
#include <cstdlib>
#include <cstring>

#include "diagnose/errors.h"
#include "guard/gpu.h"
#include "hooks/library.h"
#include "hooks/row.h"
#include "hooks/stream_query.h"

namespace gpuguard::hooks {
namespace {

struct Driver {
  int (*get_context)(Address*);
  int (*get_device)(int*);
  int (*function_name)(const char**, Address);
  int (*kernel_name)(const char**, Address);
  StreamFunctions streams;
};

// Null until the program has loaded the driver.
const Driver* FindDriver(const guard::Call& call) {
  static constinit std::atomic<const Driver*> found = nullptr;
  if (const Driver* driver = found) return driver;
  void* anchor = LookupIn("libcuda.so.1", "cuCtxGetCurrent");
  if (anchor == nullptr && call.api->layer == guard::Layer::kDriver) anchor = call.real;
  if (anchor == nullptr) return nullptr;
  Pin(anchor);
  auto* driver = new Driver{};
  BindBeside(anchor, "cuCtxGetCurrent", driver->get_context);
  BindBeside(anchor, "cuCtxGetDevice", driver->get_device);
  BindBeside(anchor, "cuFuncGetName", driver->function_name);
  BindBeside(anchor, "cuKernelGetName", driver->kernel_name);
  BindBeside(anchor, "cuThreadExchangeStreamCaptureMode", driver->streams.exchange_capture_mode);
  BindBeside(anchor, "cuStreamIsCapturing", driver->streams.is_capturing);
  BindBeside(anchor, "cuStreamQuery", driver->streams.query);
  const Driver* first = nullptr;
  if (found.compare_exchange_strong(first, driver)) return driver;
  delete driver;
  return first;
}

class Cuda final : public guard::Gpu {
 public:
  guard::Context CurrentContext(const guard::Call& call) override {
    // Handles are reused once a context has ended.
    static constinit std::atomic<uint64_t> endings = 0;
    [[gnu::tls_model("initial-exec")]] static constinit thread_local struct {
      guard::Context context;
      uint64_t endings = 0;
    } last;

    const Driver* driver = FindDriver(call);
    Address handle = 0;
    if (driver == nullptr || driver->get_context == nullptr || driver->get_device == nullptr ||
        driver->get_context(&handle) != diagnose::kSuccess || handle == 0) {
      return {};
    }
    if (handle != last.context.handle || last.context.device < 0 || last.endings != endings) {
      last = {{handle, -1}, endings};
      if (driver->get_device(&last.context.device) != diagnose::kSuccess) last.context.device = -1;
    }
    if (call.api->op == log::Op::kContextEnd) ++endings;
    return last.context;
  }

  std::string KernelName(const guard::Call& call) override {
    const Driver* driver = FindDriver(call);
    // The runtime's handles may be host functions, which the driver must not be given.
    if (driver == nullptr || call.api->layer != guard::Layer::kDriver) return {};
    for (const auto ask : {driver->function_name, driver->kernel_name}) {
      const char* name = nullptr;
      if (ask != nullptr && ask(&name, call.address) == diagnose::kSuccess && name != nullptr) {
        return name;
      }
    }
    return {};
  }

  std::optional<int> QueryStream(const guard::Call& call, Address stream) override {
    const Driver* driver = FindDriver(call);
    if (driver == nullptr) return std::nullopt;
    return QuerySafely(driver->streams, log::Vendor::kCuda, stream);
  }

  void ClearLastError(const guard::Call& call) override {
    if (call.api->layer == guard::Layer::kDriver) return;
    int (*get_last_error)() = call.get_last_error;
    if (get_last_error == nullptr) BindBeside(call.real, "cudaGetLastError", get_last_error);
    if (get_last_error != nullptr) get_last_error();
  }

  bool LaunchesBlock() override {
    const char* blocking = getenv("CUDA_LAUNCH_BLOCKING");
    return blocking != nullptr && std::strcmp(blocking, "0") != 0;
  }
};

constinit Cuda cuda;

}  // namespace

guard::Gpu& CudaGpu() { return cuda; }

}  // namespace gpuguard::hooks
