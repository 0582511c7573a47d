"""Usage: fleet_job.py STEP...   A step is a kernel's name, or one of the words below."""

import ctypes
import os
import sys

NOT_READY = 600

cuda = ctypes.CDLL("libcuda.so.1")
context, module = ctypes.c_void_p(), ctypes.c_void_p()


def launch(name):
    kernel = ctypes.c_void_p()
    assert cuda.cuModuleGetFunction(ctypes.byref(kernel), module, name.encode()) == 0
    return cuda.cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, None, None, None)


def allocate():
    return cuda.cuMemAlloc_v2(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(1 << 40))


def take(step):
    if step == "sync":
        return cuda.cuCtxSynchronize()
    if step == "stream-sync":
        return cuda.cuStreamSynchronize(None)
    if step == "poll":
        status = cuda.cuStreamQuery(None)
        return 0 if status == NOT_READY else status
    if step == "oom":
        return allocate()
    if step == "other-oom":
        return allocate()
    return launch(step)


def main():
    assert cuda.cuInit(0) == 0
    device = int(os.environ.get("DEVICE", "0"))
    assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), device) == 0
    assert cuda.cuCtxSetCurrent(context) == 0
    assert cuda.cuModuleLoadData(ctypes.byref(module), b".version 8.0\n.target sm_80\n") == 0
    sys.exit(any(take(step) != 0 for step in sys.argv[1:]))


main()
