#include "tests/sim/driver/context.h"

#include <algorithm>
#include <utility>

#include "tests/sim/driver/capture.h"
#include "tests/sim/driver/fault.h"
#include "tests/sim/driver/stream.h"
#include "tests/sim/model/breaks.h"
#include "tests/sim/model/memory.h"
#include "tests/sim/model/options.h"
#include "tests/sim/model/pace.h"

namespace gpuguard::sim {
namespace {

// Plain data, so that calls made while the thread or the process exits still find it.
struct ContextStack {
  static constexpr int kLimit = 16;
  CUcontext entries[kLimit];
  int depth;
};

thread_local ContextStack stack;

CUcontext Top() { return stack.depth > 0 ? stack.entries[stack.depth - 1] : nullptr; }

void Push(CUcontext context) {
  if (stack.depth == ContextStack::kLimit) Fail("the stack of contexts is too deep");
  stack.entries[stack.depth++] = &Handles<Context>::Get(context);
}

// A fault outlasts this, as on hardware.
void Clear(Context& context) {
  ForbidDuringCapture(context);
  const std::vector<Point> points = AllWork(context);
  {
    const Unlocked unlocked;
    Await(points);
  }
  for (CUstream stream : std::exchange(context.streams, {})) Handles<Stream>::Destroy(stream);
  context.legacy_stream = nullptr;
  context.thread_streams.clear();
  context.reported = static_cast<CUresult>(context.engine->error.load());
  for (const uintptr_t base : std::exchange(context.blocks, {})) {
    // Kernels of a halted engine may not have stopped yet, so their pages must stay.
    const bool lent = FindBlock(base).value_or(Block{}).kind == MemoryKind::kRegistered;
    if (lent || !context.engine->halted) Release(base);
  }
  for (int peer = 0; peer < kMaxDevices; ++peer) SetPeerAccess(context.device, peer, false);
}

void Create(CUcontext* handle, unsigned flags, CUdevice device) {
  CheckDevice(device);
  Context& context = *(Out(handle) = Handles<Context>::Create());
  context.device = device;
  context.flags = flags;
  context.users = 1;
  Push(&context);
}

void SynchronizeExplicitly(Context& context) {
  ForbidDuringCapture(context);
  Synchronize(context);
}

}  // namespace

Context& Primary(CUdevice device) {
  static CUcontext primaries[kMaxDevices];
  CUcontext& context = primaries[CheckDevice(device)];
  if (context == nullptr) {
    context = Handles<Context>::Create();
    context->device = device;
    context->primary = true;
  }
  return *context;
}

std::vector<Point> AllWork(const Context& context) {
  std::vector<Point> points;
  points.reserve(context.streams.size() + context.orphans.size());
  for (CUstream stream : context.streams) points.push_back(stream->queue.Tail());
  for (const auto& [blocking, point] : context.orphans) points.push_back(point);
  for (const Context* green : context.greens) {
    std::ranges::copy(AllWork(*green), std::back_inserter(points));
  }
  return points;
}

int CheckDevice(CUdevice device) {
  Require(device >= 0 && device < GetOptions().devices, CUDA_ERROR_INVALID_DEVICE);
  return device;
}

Context& CurrentContext() {
  Require(Top() != nullptr, CUDA_ERROR_INVALID_CONTEXT);
  return GetContext(Top());
}

Context& GetContext(CUcontext handle) {
  if (handle == nullptr) return CurrentContext();
  Context& context = Handles<Context>::Get(handle);
  Require(context.users > 0, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  return context;
}

void RepeatReportedFault() {
  if (Top() != nullptr) Require(Top()->reported == CUDA_SUCCESS, Top()->reported);
}

void ReportFault(Context& context) {
  context.whole().reported = static_cast<CUresult>(context.engine->error.load());
  if (context.whole().reported != CUDA_SUCCESS) InquireIntoFault(*context.engine);
  for (Context* green : context.whole().greens) green->reported = context.whole().reported;
  Require(context.reported == CUDA_SUCCESS, context.reported);
}

void Wait(Context& context, const std::vector<Point>& points) {
  {
    const Unlocked unlocked;
    Await(points);
  }
  ReportFault(context);
  RevealSwallowedFault(*context.engine);
}

CUresult Poll(Context& context, const std::vector<Point>& points) {
  Nudge(points);
  if (Broken(Break::kBlindQueries) && context.engine->halted) return CUDA_SUCCESS;
  const bool done = std::ranges::all_of(points, Reached);
  if (Broken(Break::kBlindQueries)) return done ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  ReportFault(context);
  if (done) RevealSwallowedFault(*context.engine);
  return done ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

void Synchronize(Context& context) { Wait(context, AllWork(context)); }

extern "C" {

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return Query(__func__, [&] { ++(Out(context) = &Primary(device))->users; });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return Query(__func__, [&] {
    Context& context = Primary(device);
    Require(context.users > 0, CUDA_ERROR_INVALID_CONTEXT);
    if (--context.users == 0) Clear(context);
  });
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  return Query(__func__, [&] { Clear(Primary(device)); });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  return Query(__func__, [&] {
    Out(flags) = Primary(device).flags;
    Out(active) = Primary(device).users > 0;
  });
}

CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned flags) {
  return Query(__func__, [&] { Primary(device).flags = flags; });
}

CUresult cuCtxCreate_v2(CUcontext* context, unsigned flags, CUdevice device) {
  return Query(__func__, [&] { Create(context, flags, device); });
}

CUresult cuCtxCreate_v3(CUcontext* context, CUexecAffinityParam*, int affinities, unsigned flags,
                        CUdevice device) {
  return Query(__func__, [&] {
    Require(affinities == 0, CUDA_ERROR_UNSUPPORTED_EXEC_AFFINITY);
    Create(context, flags, device);
  });
}

CUresult cuCtxCreate(CUcontext* context, CUctxCreateParams*, unsigned flags, CUdevice device) {
  return Query(__func__, [&] { Create(context, flags, device); });
}

CUresult cuCtxDestroy(CUcontext handle) {
  return Query(__func__, [&] {
    Require(handle != nullptr);
    Context& context = GetContext(handle);
    Require(!context.primary, CUDA_ERROR_INVALID_CONTEXT);
    Clear(context);
    context.users = 0;
    if (Top() == handle) --stack.depth;
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return Query(__func__, [&] { Out(context) = Top(); });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return Query(__func__, [&] {
    if (stack.depth > 0) --stack.depth;
    if (context != nullptr) Push(context);
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return Query(__func__, [&] { Push(context); });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return Query(__func__, [&] {
    Require(Top() != nullptr, CUDA_ERROR_INVALID_CONTEXT);
    OutIfWanted(context, Top());
    --stack.depth;
  });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return Query(__func__, [&] {
    Require(!Broken(Break::kNoCurrentDevice), CUDA_ERROR_NOT_SUPPORTED);
    Out(device) = CurrentContext().device;
  });
}

CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext context) {
  return Query(__func__, [&] { Out(device) = GetContext(context).device; });
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  return Query(__func__, [&] { Out(id) = GetContext(context).id; });
}

CUresult cuCtxGetApiVersion(CUcontext context, unsigned* version) {
  return Query(__func__, [&] {
    GetContext(context);
    Out(version) = 3020;
  });
}

CUresult cuCtxSetLimit(CUlimit limit, size_t value) {
  return Call(__func__, [&] {
    Context& context = CurrentContext();
    Require(limit < CU_LIMIT_MAX);
    if (limit == CU_LIMIT_STACK_SIZE) context.stack_limit = value;
  });
}

CUresult cuCtxGetLimit(size_t* value, CUlimit limit) {
  return Call(__func__, [&] {
    Require(limit == CU_LIMIT_STACK_SIZE, CUDA_ERROR_UNSUPPORTED_LIMIT);
    Out(value) = CurrentContext().stack_limit;
  });
}

CUresult cuCtxSynchronize() {
  return Call(__func__, [&] { SynchronizeExplicitly(CurrentContext()); });
}

CUresult cuCtxSynchronize_v2(CUcontext context) {
  return Query(__func__, [&] { SynchronizeExplicitly(GetContext(context)); });
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  return Call(__func__, [&] {
    const int device = CurrentContext().device;
    Require(flags == 0);
    Require(GetContext(peer).device != device, CUDA_ERROR_INVALID_DEVICE);
    Require(!SetPeerAccess(device, peer->device, true), CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
  });
}

CUresult cuCtxDisablePeerAccess(CUcontext peer) {
  return Call(__func__, [&] {
    Require(SetPeerAccess(CurrentContext().device, GetContext(peer).device, false),
            CUDA_ERROR_PEER_ACCESS_NOT_ENABLED);
  });
}

}  // extern "C"
}  // namespace gpuguard::sim
