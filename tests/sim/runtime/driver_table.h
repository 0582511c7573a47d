// The driver's functions that the runtime uses, each with the version of the ABI that it asks for.
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

// clang-format off
#define SIM_DRIVER_FUNCTIONS(X) \
  X(Init, 2000) X(DriverGetVersion, 2020) X(DeviceGetCount, 2000) X(DeviceGetName, 2000) \
  X(DeviceGetUuid, 11040) X(DeviceTotalMem, 3020) X(DeviceGetAttribute, 2000) \
  X(DeviceGetPCIBusId, 4010) X(DeviceCanAccessPeer, 4000) \
  X(DevicePrimaryCtxRetain, 7000) X(DevicePrimaryCtxReset, 11000) \
  X(DevicePrimaryCtxSetFlags, 11000) \
  X(CtxGetCurrent, 4000) X(CtxSetCurrent, 4000) X(CtxGetDevice, 2000) \
  X(CtxEnablePeerAccess, 4000) X(CtxDisablePeerAccess, 4000) X(CtxGetStreamPriorityRange, 5050) \
  X(MemGetInfo, 3020) X(MemAlloc, 3020) X(MemAllocPitch, 3020) X(MemAllocManaged, 6000) \
  X(MemFree, 3020) X(MemHostAlloc, 2020) X(MemFreeHost, 2000) X(MemHostRegister, 6050) \
  X(MemHostUnregister, 4000) X(MemHostGetDevicePointer, 3020) X(PointerGetAttributes, 7000) \
  X(Array3DCreate, 3020) X(Array3DGetDescriptor, 3020) X(ArrayDestroy, 2000) \
  X(MipmappedArrayCreate, 5000) X(MipmappedArrayDestroy, 5000) \
  X(IpcGetMemHandle, 4010) X(IpcOpenMemHandle, 11000) X(IpcCloseMemHandle, 4010) \
  X(MemAllocAsync, 11020) X(MemAllocFromPoolAsync, 11020) X(MemFreeAsync, 11020) \
  X(DeviceGetDefaultMemPool, 11020) X(DeviceGetMemPool, 11020) X(DeviceSetMemPool, 11020) \
  X(MemPoolCreate, 11020) X(MemPoolDestroy, 11020) X(MemPoolTrimTo, 11020) \
  X(MemPoolSetAttribute, 11020) X(MemPoolGetAttribute, 11020) X(MemPoolSetAccess, 11020) \
  X(Memcpy, 4000) X(MemcpyAsync, 4000) X(MemcpyHtoD, 3020) X(MemcpyHtoDAsync, 3020) \
  X(MemcpyDtoH, 3020) X(MemcpyDtoHAsync, 3020) X(MemcpyDtoD, 3020) X(MemcpyDtoDAsync, 3020) \
  X(Memcpy3D, 3020) X(Memcpy3DAsync, 3020) X(MemcpyPeer, 4000) X(MemcpyPeerAsync, 4000) \
  X(MemcpyBatchAsync, 12080) X(MemsetD8, 3020) X(MemsetD8Async, 3020) X(MemsetD2D8, 3020) \
  X(MemsetD2D8Async, 3020) \
  X(StreamCreateWithPriority, 5050) X(StreamDestroy, 4000) X(StreamQuery, 2000) \
  X(StreamSynchronize, 2000) X(StreamWaitEvent, 3020) X(StreamGetFlags, 5050) \
  X(StreamGetPriority, 5050) X(StreamGetId, 12000) X(StreamAddCallback, 5000) \
  X(StreamBeginCapture, 10010) X(StreamBeginCaptureToGraph, 12030) X(StreamEndCapture, 10000) \
  X(StreamIsCapturing, 10000) X(StreamGetCaptureInfo, 12030) \
  X(ThreadExchangeStreamCaptureMode, 10010) \
  X(EventCreate, 2000) X(EventDestroy, 4000) X(EventRecord, 2000) X(EventRecordWithFlags, 11010) \
  X(EventQuery, 2000) X(EventSynchronize, 2000) X(EventElapsedTime, 12080) \
  X(LibraryLoadData, 12000) X(LibraryUnload, 12000) X(LibraryGetKernel, 12000) \
  X(LibraryGetGlobal, 12000) X(KernelGetFunction, 12000) X(FuncGetAttribute, 2020) \
  X(FuncSetAttribute, 9000) X(FuncGetName, 12030) X(FuncGetParamInfo, 12040) \
  X(OccupancyMaxActiveBlocksPerMultiprocessorWithFlags, 7000) \
  X(LaunchKernel, 4000) X(LaunchKernelEx, 11060) X(LaunchCooperativeKernel, 9000) \
  X(LaunchHostFunc, 10000) \
  X(GraphCreate, 10000) X(GraphDestroy, 10000) X(GraphClone, 10000) X(GraphGetNodes, 10000) \
  X(GraphGetEdges, 12030) X(GraphNodeGetType, 10000) X(GraphAddKernelNode, 12000) \
  X(GraphAddEmptyNode, 10000) X(GraphAddChildGraphNode, 10000) \
  X(GraphInstantiateWithFlags, 11040) X(GraphInstantiateWithParams, 12000) \
  X(GraphExecUpdate, 12000) X(GraphExecKernelNodeSetParams, 12000) X(GraphExecDestroy, 10000) \
  X(GraphLaunch, 10000) X(GraphNodeFindInClone, 10000) X(GraphGetRootNodes, 10000) \
  X(GraphDestroyNode, 10000) X(GraphAddDependencies, 12030) X(GraphRemoveDependencies, 12030) \
  X(GraphAddNode, 12030) X(GraphConditionalHandleCreate, 12030) X(GraphAddMemsetNode, 10000) \
  X(GraphAddMemcpyNode, 10000) X(GraphChildGraphNodeGetGraph, 10000) \
  X(GraphKernelNodeGetParams, 12000) X(GraphKernelNodeSetParams, 12000) \
  X(GraphExecMemsetNodeSetParams, 10020) X(GraphExecChildGraphNodeSetParams, 11010) \
  X(GraphNodeSetEnabled, 11060) X(GraphNodeGetEnabled, 11060) \
  X(GraphNodeGetDependencies, 12030) X(GraphNodeGetDependentNodes, 12030) \
  X(GraphAddHostNode, 10000) X(GraphAddMemAllocNode, 11040) X(GraphAddMemFreeNode, 11040) \
  X(GraphMemsetNodeGetParams, 10000) X(GraphMemsetNodeSetParams, 10000) \
  X(GraphMemcpyNodeGetParams, 10000) X(GraphMemcpyNodeSetParams, 10000) \
  X(GraphExecMemcpyNodeSetParams, 10020) X(GraphNodeSetParams, 12020) \
  X(GraphExecNodeSetParams, 12020) X(GraphUpload, 11010) \
  X(StreamUpdateCaptureDependencies, 12030) X(GraphAddEventRecordNode, 11010) \
  X(IpcGetEventHandle, 4010) X(IpcOpenEventHandle, 4010) X(CtxSetLimit, 3010) \
  SIM_CONTEXT_SYNCHRONIZE(X)
// clang-format on

#if CUDA_VERSION >= 13000
#define SIM_CONTEXT_SYNCHRONIZE(X) X(CtxSynchronize, 13000)
#else
#define SIM_CONTEXT_SYNCHRONIZE(X) X(CtxSynchronize, 2000)
#endif

namespace gpuguard::sim {

struct Driver {
#define SIM_MEMBER(name, version) PFN_cu##name##_v##version name;
  SIM_DRIVER_FUNCTIONS(SIM_MEMBER)
#undef SIM_MEMBER
  PFN_cuGetProcAddress_v12000 GetProcAddress;
};

}  // namespace gpuguard::sim
