"""Usage: mistakes.py MODE [LIBRARY]. Misleading errors that take several libraries to make."""

import ctypes
import os
import sys

pointer = ctypes.c_void_p
ref = ctypes.byref


def initialise():
    driver = ctypes.CDLL("libcuda.so.1")
    driver.cuInit(0)  # site: import
    return driver


def fork():
    initialise()
    child = os.fork()
    if child == 0:
        runtime = ctypes.CDLL("libcudart.so.12")
        print(runtime.cudaGetDeviceCount(ref(ctypes.c_int())))  # site: child
    else:
        os.waitpid(child, 0)


def fork_first():
    child = os.fork()
    if child != 0:
        os.waitpid(child, 0)
    print(initialise().cuInit(0))


def driver_launch():
    driver = initialise()
    context, module, kernel = pointer(), pointer(), pointer()
    driver.cuDevicePrimaryCtxRetain(ref(context), 0)
    driver.cuCtxSetCurrent(context)
    driver.cuModuleLoadData(ref(module), b"a module")
    driver.cuModuleGetFunction(ref(kernel), module, b"wide")
    status = driver.cuLaunchKernel(kernel, 1, 1, 1, 2048, 1, 1, 0, None, None, None)  # site: launch
    if sys.argv[2] == "noticed":
        driver.cuGetErrorString(status, ref(pointer()))
    driver.cuCtxSynchronize()


def other_library():
    extension = ctypes.CDLL(sys.argv[2])
    ctypes.CDLL("libcudart.so.13").cudaSetDevice(99)  # site: left
    extension.cudaDeviceSynchronize()
    print(extension.check())


def two_runtimes():
    old, new = ctypes.CDLL("libcudart.so.12"), ctypes.CDLL("libcudart.so.13")
    old.cudaSetDevice(99)  # site: left in 12
    new.cudaSetDevice(98)
    print(new.cudaGetLastError())
    old.cudaDeviceSynchronize()
    print(new.cudaGetLastError(), old.cudaPeekAtLastError())


def hip7():
    hip = ctypes.CDLL(sys.argv[2])
    hip.hipSetDevice(0)
    hip.hipSetDevice(99)  # site: left in HIP
    hip.hipStreamQuery(None)
    hip.hipLaunchKernelExC(None, None, None)
    print(hip.hipExtGetLastError(), hip.hipGetLastError())  # site: read in HIP


globals()[sys.argv[1]]()
