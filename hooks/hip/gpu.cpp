// The few calls that we make ourselves on HIP. Before ROCm 7 every call overwrites the last error,
// so ours come just before the program's own, or after one of its own that succeeded.

#include "preload/record/gpu.h"

#include <atomic>
#include <cstdlib>
#include <cstring>

#include "base/late_load.h"
#include "base/status.h"
#include "base/text.h"
#include "hooks/check_calls.h"
#include "hooks/graph_calls.h"
#include "hooks/hip/fault.h"
#include "hooks/hip/parameters.h"
#include "hooks/library.h"
#include "hooks/marker_calls.h"
#include "hooks/provider.h"
#include "hooks/row.h"
#include "hooks/stream_query.h"
#include "hooks/usage_calls.h"
#include "preload/stacks/native.h"

namespace gpuguard::hooks {
namespace {

// One loaded copy of the runtime.
struct Runtime {
  uintptr_t begin;
  uintptr_t end;
  const Runtime* next;
  int (*get_device)(int*);
  // From ROCm 7. A peek there would change what hipExtGetLastError gives.
  bool keeps_errors;
  int (*get_uuid)(char*, int);
  int (*get_last_error)();
  int (*peek_at_last_error)();
  const char* (*function_name)(Address);
  const char* (*stub_name)(Address, Address stream);
  std::optional<StreamQuery> streams;
  std::optional<CheckCalls> checks;
  std::optional<GraphCalls> graphs;
  std::optional<MarkerCalls> markers;
  std::optional<UsageCalls> usage;
};

const Runtime& RuntimeOf(const Call& call) {
  static constinit std::atomic<const Runtime*> known = nullptr;
  const auto real = reinterpret_cast<uintptr_t>(call.real);
  for (const Runtime* runtime = known; runtime != nullptr; runtime = runtime->next) {
    if (runtime->begin <= real && real < runtime->end) return *runtime;
  }
  const auto module = ModuleAt(real);
  auto* runtime = new Runtime{};
  runtime->begin = module ? module->begin : real;
  runtime->end = module ? module->end : real + 1;
  // `real` may be another interposer's, which has none of these.
  void* anchor = LookupBeside(call.real, "hipGetDevice");
  if (anchor == nullptr) anchor = InAnyLibrary("hipGetDevice", "");
  BindBeside(anchor, "hipGetDevice", runtime->get_device);
  runtime->keeps_errors = LookupBeside(anchor, "hipLaunchKernelExC") != nullptr;
  BindBeside(anchor, "hipDeviceGetUuid", runtime->get_uuid);
  BindBeside(anchor, "hipGetLastError", runtime->get_last_error);
  BindBeside(anchor, "hipPeekAtLastError", runtime->peek_at_last_error);
  BindBeside(anchor, "hipKernelNameRef", runtime->function_name);
  BindBeside(anchor, "hipKernelNameRefByPtr", runtime->stub_name);
  const OwnCalls own(Vendor::kHip, anchor);
  runtime->streams.emplace(own);
  runtime->checks.emplace(own);
  runtime->graphs.emplace(own);
  runtime->markers.emplace(own);
  runtime->usage.emplace(own);
  runtime->next = known;
  while (!known.compare_exchange_weak(runtime->next, runtime)) {
  }
  return *runtime;
}

class Hip final : public preload::Gpu {
 public:
  Context CurrentContext(const Call& call) override {
    [[gnu::tls_model("initial-exec")]] static constinit thread_local int last_device = -1;
    const Runtime& runtime = RuntimeOf(call);
    if (runtime.get_device == nullptr || runtime.peek_at_last_error == nullptr) return {};
    // A few of HIP's calls leave a pending error alone, and then so must we.
    int device = last_device;
    if (device < 0 || runtime.peek_at_last_error() == kSuccess) {
      if (runtime.get_device(&device) != kSuccess) return {};
      LearnAboutHip(reinterpret_cast<void*>(runtime.get_device));
    }
    last_device = call.api->op == Op::kSetDevice ? -1 : device;
    return {static_cast<Address>(device) + 1, device};
  }

  std::string KernelName(const Call& call, bool accepted) override {
    const Runtime& runtime = RuntimeOf(call);
    const char* name = nullptr;
    if (ContainsAny(call.api->name, {"Module", "Drv"})) {
      if (accepted && runtime.function_name != nullptr) name = runtime.function_name(call.address);
    } else if (late_library != nullptr && runtime.stub_name != nullptr &&
               CurrentContext(call).device >= 0) {
      // It was registered before this library came.
      name = runtime.stub_name(call.address, 0);
    }
    return name != nullptr ? name : "";
  }

  std::optional<std::vector<log::Parameter>> Parameters(const Call& call, const std::string& name,
                                                        bool /*accepted*/) override {
    return HipParameters(call, name);
  }

  bool ProvokeInvalidValue(const Call& call) override { return FailWithInvalidValue(call); }

  const preload::CheckApi* Checks(const Call& call) override { return &*RuntimeOf(call).checks; }

  const GraphApi* Graphs(const Call& call) override { return &*RuntimeOf(call).graphs; }

  const preload::MarkerApi* Markers(const Call& call) override { return &*RuntimeOf(call).markers; }

  const preload::UsageApi* Usage(const Call& call) override { return &*RuntimeOf(call).usage; }

  std::optional<int> QueryStream(const Call& call, Address stream) override {
    const Runtime& runtime = RuntimeOf(call);
    const auto status = runtime.streams->Ask(stream);
    // Where our query left NotReady as the last error, any successful call clears it.
    if (int device = 0; runtime.get_device != nullptr) runtime.get_device(&device);
    return status;
  }

  bool RunsAtOnce(const Call& call, Address stream) override {
    return RuntimeOf(call).streams->IsOutsideCapture(stream);
  }

  bool HasLostLastError(const Call& call, int status) override {
    const Runtime& runtime = RuntimeOf(call);
    return !runtime.keeps_errors && runtime.peek_at_last_error != nullptr &&
           runtime.peek_at_last_error() != status;
  }

  std::optional<std::string> Uuid(const Call& call, int device) override {
    const Runtime& runtime = RuntimeOf(call);
    if (runtime.get_uuid == nullptr || runtime.peek_at_last_error == nullptr) return "";
    if (!runtime.keeps_errors && runtime.peek_at_last_error() != kSuccess) {
      return std::nullopt;
    }
    // Its 16 bytes are the digits that rocminfo prints.
    std::array<char, 17> digits{};
    if (runtime.get_uuid(digits.data(), device) != kSuccess) {
      if (!runtime.keeps_errors) ClearLastError(call);
      return "";
    }
    return digits[0] != '\0' ? Cat("GPU-", digits.data()) : "";
  }

  bool SharesFaults(const Call& /*call*/, int /*device*/) override { return false; }

  void ClearLastError(const Call& call) override {
    if (const auto clear = RuntimeOf(call).get_last_error) clear();
  }

  bool LaunchesBlock() override {
    for (const char* name :
         {"HIP_LAUNCH_BLOCKING", "CUDA_LAUNCH_BLOCKING", "AMD_SERIALIZE_KERNEL"}) {
      const char* value = getenv(name);
      if (value != nullptr && std::strcmp(value, "0") != 0) return true;
    }
    return false;
  }
};

constinit Hip hip;

}  // namespace

preload::Gpu& HipGpu() { return hip; }

}  // namespace gpuguard::hooks
