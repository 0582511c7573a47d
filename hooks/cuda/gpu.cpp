// The few calls that we make ourselves on CUDA. They go to the driver, which has no last error.

#include "preload/record/gpu.h"

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/driver_branch.h"
#include "base/late_load.h"
#include "base/status.h"
#include "hooks/check_calls.h"
#include "hooks/cuda/driver_watch.h"
#include "hooks/cuda/gpu.h"
#include "hooks/cuda/kernel_code.h"
#include "hooks/cuda/mps.h"
#include "hooks/graph_calls.h"
#include "hooks/library.h"
#include "hooks/lookup.h"
#include "hooks/marker_calls.h"
#include "hooks/row.h"
#include "hooks/stream_query.h"
#include "hooks/usage_calls.h"
#include "preload/engine/process.h"
#include "preload/record/blind_spots.h"
#include "preload/record/kernel_words.h"
#include "preload/stacks/native.h"

namespace gpuguard::hooks {
namespace {

struct Driver {
  CheckCalls checks;
  GraphCalls graphs;
  MarkerCalls markers;
  UsageCalls usage;
  StreamQuery streams;
  int (*get_context)(Address*) = nullptr;
  int (*get_device)(int*) = nullptr;
  int (*get_uuid)(void*, int) = nullptr;
  int (*get_attribute)(int*, int, int) = nullptr;
  int (*function_name)(const char**, Address) = nullptr;
  int (*kernel_name)(const char**, Address) = nullptr;
  int (*function_parameter)(Address, size_t, size_t*, size_t*) = nullptr;
  int (*kernel_parameter)(Address, size_t, size_t*, size_t*) = nullptr;
  int (*function_parameter_count)(Address, size_t*) = nullptr;  // From CUDA 13.2.
  int (*kernel_parameter_count)(Address, size_t*) = nullptr;
  int (*function_of_kernel)(Address*, Address) = nullptr;
  int (*function_attribute)(int*, int, Address) = nullptr;
  int (*get_limit)(size_t*, int) = nullptr;
  bool finds_code = false;  // Its functions can be traced to their addresses on the GPU.
};

constinit std::atomic<const Driver*> found = nullptr;

// Handles are reused once a context has ended.
constinit std::atomic<uint64_t> endings = 0;
// This thread's current context, as of its last call.
[[gnu::tls_model("initial-exec")]] constinit thread_local struct {
  Context context;
  uint64_t endings = 0;
} last;

bool CanFindCode(const Driver& driver, const void* anchor) {
  int (*get_version)(int*) = nullptr;
  BindBeside(anchor, "cuDriverGetVersion", get_version);
  int version = 0;
  return get_version != nullptr && get_version(&version) == kSuccess &&
         KnowsFunctionLayout(version) && driver.function_of_kernel != nullptr &&
         driver.function_attribute != nullptr && driver.function_name != nullptr;
}

// Null until the program has loaded the driver.
const Driver* FindDriver(const Call& call) {
  if (const Driver* driver = found) return driver;
  void* anchor = LookupIn("libcuda.so.1", "cuCtxGetCurrent");
  if (anchor == nullptr && call.api->layer == Layer::kDriver) anchor = call.real;
  if (anchor == nullptr) return nullptr;
  Pin(anchor);
  const OwnCalls own(Vendor::kCuda, anchor);
  auto* driver = new Driver{CheckCalls(own), GraphCalls(own), MarkerCalls(own), UsageCalls(own),
                            StreamQuery(own)};
  BindBeside(anchor, "cuFuncGetParamInfo", driver->function_parameter);
  BindBeside(anchor, "cuKernelGetParamInfo", driver->kernel_parameter);
  BindBeside(anchor, "cuFuncGetParamCount", driver->function_parameter_count);
  BindBeside(anchor, "cuKernelGetParamCount", driver->kernel_parameter_count);
  BindBeside(anchor, "cuCtxGetCurrent", driver->get_context);
  BindBeside(anchor, "cuCtxGetDevice", driver->get_device);
  // The later form names a MIG instance, and not the card.
  BindBeside(anchor, "cuDeviceGetUuid", driver->get_uuid);
  BindBeside(anchor, "cuDeviceGetAttribute", driver->get_attribute);
  BindBeside(anchor, "cuFuncGetName", driver->function_name);
  BindBeside(anchor, "cuKernelGetName", driver->kernel_name);
  BindBeside(anchor, "cuKernelGetFunction", driver->function_of_kernel);
  BindBeside(anchor, "cuFuncGetAttribute", driver->function_attribute);
  BindBeside(anchor, "cuCtxGetLimit", driver->get_limit);
  driver->finds_code = CanFindCode(*driver, anchor);
  if (const Driver* first = nullptr; !found.compare_exchange_strong(first, driver)) {
    delete driver;
    return first;
  }
  preload::LookForArmedDump();
  preload::SetKernelFinder(KernelAt);
  WatchDriver(anchor);
  return driver;
}

// Only the runtime knows which kernel a host function stands for. Asking can fail, so it is not
// asked while that would replace an error that the program has yet to read.
Address HandleOfStub(const Call& call, bool accepted, bool& is_function) {
  int (*peek)() = nullptr;
  int (*clear)() = nullptr;
  int (*ask)(Address*, Address) = nullptr;
  BindBeside(call.real, "cudaPeekAtLastError", peek);
  BindBeside(call.real, "cudaGetLastError", clear);
  BindBeside(call.real, "cudaGetKernel", ask);
  is_function = ask == nullptr;
  if (is_function) BindBeside(call.real, "cudaGetFuncBySymbol", ask);
  if (peek == nullptr || clear == nullptr || ask == nullptr) return 0;
  // It cannot fail after the vendor has accepted the stub. For a registered one, it fails only as
  // the launch is about to.
  const bool was_clear = peek() == kSuccess;
  Address handle = 0;
  if (!was_clear && !accepted && !preload::Names().IsStub(call.address)) return 0;
  if (ask(&handle, call.address) == kSuccess) return handle;
  if (was_clear) clear();
  return 0;
}

struct NamedHandle {
  const char* name = nullptr;
  bool is_function = false;  // A CUfunction, and not a CUkernel.
};

// Asking with the wrong kind of handle is a failure, so the kind that came last is tried first.
NamedHandle Identify(const Driver& driver, Address handle) {
  static constinit std::atomic<bool> last_was_function = true;
  const bool likely = preload::Names().IsFunction(handle).value_or(last_was_function);
  for (const bool is_function : {likely, !likely}) {
    const auto ask = is_function ? driver.function_name : driver.kernel_name;
    if (const char* name = nullptr; ask != nullptr && ask(&name, handle) == kSuccess) {
      last_was_function = is_function;
      return {name, is_function};
    }
  }
  return {};
}

// The driver's handle for the kernel of `call`, or 0.
Address DriverHandleOf(const Driver& driver, const Call& call, bool accepted, bool& is_function) {
  const Address handle = call.address;
  if (call.api->layer == Layer::kRuntime && (preload::Names().IsStub(handle) || ModuleAt(handle))) {
    return HandleOfStub(call, accepted, is_function);
  }
  is_function =
      handle != 0 && !Contains(call.api->name, "__cuda") && Identify(driver, handle).is_function;
  return handle;
}

// For a kernel that was registered before this library came. A handle that the program chose is
// not given to the driver until the runtime has accepted it.
const char* NameFromRuntime(const Driver& driver, const Call& call, bool accepted) {
  if (!accepted && !ModuleAt(call.address) && !Contains(call.api->name, "__cuda")) return nullptr;
  bool is_function = false;
  const Address handle = DriverHandleOf(driver, call, accepted, is_function);
  const auto ask = is_function ? driver.function_name : driver.kernel_name;
  const char* name = nullptr;
  return handle != 0 && ask != nullptr && ask(&name, handle) == kSuccess ? name : nullptr;
}

// The driver raises it by itself for a kernel with a large frame.
void AskStackLimit(const Driver& driver) {
  int device = -1;
  size_t bytes = 0;
  if (driver.get_limit != nullptr && driver.get_device != nullptr &&
      driver.get_device(&device) == kSuccess &&
      driver.get_limit(&bytes, kLimitStackSize) == kSuccess) {
    preload::NoteStackLimit(device, bytes);
  }
}

void NoteKernelCode(const Driver& driver, const Call& call, int device) {
  bool is_function = false;
  Address function = DriverHandleOf(driver, call, true, is_function);
  if (function == 0) return;
  if (!is_function) {
    // Asking would load the kernel into the current context, where it may have no business.
    if ((device >= 0 && device != last.context.device) ||
        driver.function_of_kernel(&function, function) != kSuccess) {
      return;
    }
  }
  const char* name = nullptr;
  int shared_bytes = 0;
  if (driver.function_name(&name, function) != kSuccess || name == nullptr ||
      driver.function_attribute(&shared_bytes, kFunctionSharedBytes, function) != kSuccess) {
    return;
  }
  NoteFunction(function, preload::Names().ModuleOf(call.address), last.context.device,
               {name, static_cast<uint32_t>(shared_bytes)});
  AskStackLimit(driver);
}

// compute-sanitizer and the driver's log would put a failed call of ours down to the program.
bool FailuresAreReported() {
  return getenv("CUDA_LOG_FILE") != nullptr ||
         getenv("NV_SANITIZER_INJECTION_PORT_BASE") != nullptr;
}

std::optional<size_t> CountParameters(const Driver& driver, const Call& call, Address handle,
                                      bool is_function, const std::string& name) {
  const auto ask = is_function ? driver.function_parameter_count : driver.kernel_parameter_count;
  if (size_t count = 0; ask != nullptr && ask(handle, &count) == kSuccess) return count;
  const auto types = preload::ParameterTypesOf(call, name);
  return types ? std::optional(types->size()) : std::nullopt;
}

class Cuda final : public preload::Gpu {
 public:
  Context CurrentContext(const Call& call) override {
    const Driver* driver = FindDriver(call);
    Address handle = 0;
    if (driver == nullptr || driver->get_context == nullptr || driver->get_device == nullptr ||
        driver->get_context(&handle) != kSuccess || handle == 0) {
      return {};
    }
    if (handle != last.context.handle || last.context.device < 0 || last.endings != endings) {
      last = {{handle, -1}, endings};
      if (driver->get_device(&last.context.device) != kSuccess) last.context.device = -1;
    }
    if (call.api->op == Op::kContextEnd) ++endings;
    return last.context;
  }

  std::string KernelName(const Call& call, bool accepted) override {
    const Driver* driver = FindDriver(call);
    if (driver == nullptr) return {};
    const char* name = nullptr;
    if (call.api->layer == Layer::kDriver) {
      if (accepted) name = Identify(*driver, call.address).name;
    } else if (late_library != nullptr) {
      name = NameFromRuntime(*driver, call, accepted);
    }
    return name != nullptr ? name : "";
  }

  std::optional<std::vector<log::Parameter>> Parameters(const Call& call, const std::string& name,
                                                        bool accepted) override {
    const Driver* driver = FindDriver(call);
    if (driver == nullptr || driver->function_parameter == nullptr ||
        driver->kernel_parameter == nullptr || driver->function_name == nullptr) {
      return std::nullopt;
    }
    bool is_function = false;
    const Address handle = DriverHandleOf(*driver, call, accepted, is_function);
    if (handle == 0) return std::nullopt;

    // If the count is unknown, ask for parameters until an index is refused as an invalid value.
    const std::optional<size_t> count = CountParameters(*driver, call, handle, is_function, name);
    if (!count && FailuresAreReported()) return std::nullopt;
    const auto ask = is_function ? driver->function_parameter : driver->kernel_parameter;
    std::vector<log::Parameter> parameters;
    while (parameters.size() <= log::kMaxParameters) {
      if (parameters.size() == count) return parameters;
      size_t offset = 0;
      size_t size = 0;
      const int status = ask(handle, parameters.size(), &offset, &size);
      if (status == kErrorInvalidValue) return parameters;
      if (status != kSuccess || offset > UINT32_MAX || size > UINT16_MAX) break;
      parameters.push_back({static_cast<uint32_t>(offset), static_cast<uint16_t>(size)});
    }
    return std::nullopt;
  }

  bool ProvokeInvalidValue(const Call& call) override { return FailWithInvalidValue(call); }

  const Api* RuntimeApi(std::string_view name) override {
    const Row* row = StartsWithAny(name, {"cuda", "__cuda"}) ? FindRow(name) : nullptr;
    return row != nullptr ? &row->api : nullptr;
  }

  const preload::CheckApi* Checks(const Call& call) override {
    const Driver* driver = FindDriver(call);
    return driver != nullptr ? &driver->checks : nullptr;
  }

  const GraphApi* Graphs(const Call& call) override {
    const Driver* driver = FindDriver(call);
    return driver != nullptr ? &driver->graphs : nullptr;
  }

  const preload::MarkerApi* Markers(const Call& call) override {
    const Driver* driver = FindDriver(call);
    return driver != nullptr ? &driver->markers : nullptr;
  }

  const preload::UsageApi* Usage(const Call& call) override {
    const Driver* driver = FindDriver(call);
    return driver != nullptr ? &driver->usage : nullptr;
  }

  std::optional<int> QueryStream(const Call& call, Address stream) override {
    const Driver* driver = FindDriver(call);
    if (driver == nullptr) return std::nullopt;
    return driver->streams.Ask(stream);
  }

  bool RunsAtOnce(const Call& call, Address stream) override {
    const Driver* driver = FindDriver(call);
    return driver != nullptr && driver->streams.IsOutsideCapture(stream);
  }

  // On CUDA, a successful call never changes the last error.
  bool HasLostLastError(const Call& /*call*/, int /*status*/) override { return false; }

  std::optional<std::string> Uuid(const Call& call, int device) override {
    constexpr std::string_view kDigits = "0123456789abcdef";
    const Driver* driver = FindDriver(call);
    std::array<uint8_t, 16> bytes{};
    if (driver == nullptr || driver->get_uuid == nullptr ||
        driver->get_uuid(bytes.data(), device) != kSuccess) {
      return "";
    }
    std::string text = "GPU";
    for (size_t i = 0; i < bytes.size(); ++i) {
      if (i % 2 == 0 && i != 2 && i <= 10) text += '-';
      text += {kDigits[bytes[i] >> 4], kDigits[bytes[i] & 15]};
    }
    return text;
  }

  log::Capacity CapacityOf(const Call& call, int device) override {
    const Driver* driver = FindDriver(call);
    if (driver == nullptr || driver->get_attribute == nullptr) return {};
    const auto ask = [&](int attribute, int unit = 1) {
      int value = 0;
      const bool known = driver->get_attribute(&value, attribute, device) == kSuccess;
      return static_cast<uint16_t>(known ? (value + unit - 1) / unit : 0);
    };
    return {ask(kSmCount), ask(kBlocksPerSm), ask(kThreadsPerSm), ask(kSharedBytesPerSm, 1024)};
  }

  bool SharesFaults(const Call& call, int device) override {
    const Driver* driver = FindDriver(call);
    return driver != nullptr && IsUnderMps(reinterpret_cast<void*>(driver->get_context), device);
  }

  void ClearLastError(const Call& call) override {
    if (call.api->layer == Layer::kDriver) return;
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

preload::Gpu& CudaGpu() { return cuda; }

void AfterCudaKernelCall(const Call& call) noexcept {
  const Driver* driver = found.load(std::memory_order_acquire);
  preload::ThreadState* thread = preload::Locals().state;
  if (driver == nullptr || !driver->finds_code || thread == nullptr) return;
  const auto key = [&] { return (call.address ^ last.context.handle * 0x9e3779b97f4a7c15) | 1; };
  if (thread->located_generation == thread->kernel_generation &&
      thread->located.Find(key()) != nullptr) [[likely]] {
    return;
  }
  preload::Shielded([&] {
    // The runtime makes a context current during a thread's first call.
    if (cuda.CurrentContext(call).handle == 0) return;
    NoteKernelCode(*driver, call, thread->event.device);
    if (std::exchange(thread->located_generation, thread->kernel_generation) !=
        thread->kernel_generation) {
      thread->located.Clear();
    }
    thread->located.Add(key(), true);
  });
}

void BeforeCudaUnload(Address module) noexcept {
  const Driver* driver = found;
  if (driver != nullptr && driver->finds_code && preload::RunningEngine() != nullptr) {
    preload::Shielded([module] { ForgetFunctionsOf(module); });
  }
}

void AfterCudaContextCall() noexcept {
  // The recorder has found out whether a release was the last.
  const preload::ThreadState* thread = preload::Locals().state;
  if (thread == nullptr || thread->event.op != Op::kContextEnd) return;
  preload::Shielded([thread] { ForgetFunctionsOn(thread->event.device); });
}

void AfterStackLimitSet() noexcept {
  const Driver* driver = found;
  if (driver != nullptr && driver->finds_code) preload::Shielded([&] { AskStackLimit(*driver); });
}

}  // namespace gpuguard::hooks
