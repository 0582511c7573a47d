// Green contexts, and events that stand for a whole context. A green context gets no
// multiprocessors of its own.
#include "tests/sim/driver/capture.h"
#include "tests/sim/driver/event.h"
#include "tests/sim/driver/shape.h"

struct CUgreenCtx_st {
  static constexpr char kNoun[] = "green context";

  CUctx_st* context;
};

struct CUdevResourceDesc_st {
  static constexpr char kNoun[] = "resource descriptor";
};

namespace gpuguard::sim {
namespace {

Context& Converted(CUgreenCtx green) { return *Handles<CUgreenCtx_st>::Get(green).context; }

void WaitInContext(Context& context, CUevent event) {
  ForbidDuringCapture(context);
  const Point point = PointOf(event);
  const auto hold = [&](Context& part) {
    std::erase_if(part.barriers, Reached);
    part.barriers.push_back(point);
  };
  hold(context);
  for (Context* green : context.greens) hold(*green);
}

}  // namespace

extern "C" {

CUresult cuDeviceGetDevResource(CUdevice device, CUdevResource* resource, CUdevResourceType type) {
  return Query(__func__, [&] {
    CheckDevice(device);
    Require(type == CU_DEV_RESOURCE_TYPE_SM, CUDA_ERROR_INVALID_RESOURCE_TYPE);
    Out(resource) = {};
    resource->type = type;
    resource->sm.smCount = kMultiprocessors;
  });
}

CUresult cuDevResourceGenerateDesc(CUdevResourceDesc* descriptor, CUdevResource* resources,
                                   unsigned count) {
  return Query(__func__, [&] {
    Require(resources != nullptr && count != 0);
    Out(descriptor) = Handles<CUdevResourceDesc_st>::Create();
  });
}

CUresult cuGreenCtxCreate(CUgreenCtx* green, CUdevResourceDesc descriptor, CUdevice device,
                          unsigned flags) {
  return Query(__func__, [&] {
    Handles<CUdevResourceDesc_st>::Get(descriptor);
    Require(green != nullptr && flags == CU_GREEN_CTX_DEFAULT_STREAM);
    Context& primary = Primary(device);
    Require(primary.reported == CUDA_SUCCESS, primary.reported);
    ++primary.users;
    Context& context = *primary.greens.emplace_back(Handles<Context>::Create());
    context.parent = &primary;
    context.device = device;
    context.users = 1;
    context.engine = primary.engine;
    *green = Handles<CUgreenCtx_st>::Create(CUgreenCtx_st{&context});
  });
}

CUresult cuGreenCtxDestroy(CUgreenCtx green) {
  return Query(__func__, [&] {
    Context& context = Converted(green);
    context.users = 0;
    --context.parent->users;
    Handles<CUgreenCtx_st>::Destroy(green);
  });
}

CUresult cuCtxFromGreenCtx(CUcontext* context, CUgreenCtx green) {
  return Query(__func__, [&] { Out(context) = &Converted(green); });
}

CUresult cuGreenCtxStreamCreate(CUstream* stream, CUgreenCtx green, unsigned flags, int priority) {
  return Call(__func__, [&] {
    Require(flags == CU_STREAM_NON_BLOCKING);
    Out(stream) = CreateStream(Converted(green), flags, priority);
  });
}

CUresult cuCtxRecordEvent(CUcontext context, CUevent event) {
  return Call(__func__, [&] { RecordEvent(event, GetContext(context)); });
}

CUresult cuGreenCtxRecordEvent(CUgreenCtx green, CUevent event) {
  return Call(__func__, [&] { RecordEvent(event, Converted(green)); });
}

CUresult cuCtxWaitEvent(CUcontext context, CUevent event) {
  return Call(__func__, [&] { WaitInContext(GetContext(context), event); });
}

CUresult cuGreenCtxWaitEvent(CUgreenCtx green, CUevent event) {
  return Call(__func__, [&] { WaitInContext(Converted(green), event); });
}

}  // extern "C"
}  // namespace gpuguard::sim
