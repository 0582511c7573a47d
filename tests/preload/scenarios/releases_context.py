"""Usage: releases_context.py RELEASES. Retains a primary context twice, and allocates in it."""

import ctypes
import sys

driver = ctypes.CDLL("libcuda.so.1")
context, block = ctypes.c_void_p(), ctypes.c_void_p()
assert driver.cuInit(0) == 0
for _ in range(2):
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
assert driver.cuCtxSetCurrent(context) == 0
assert driver.cuMemAlloc_v2(ctypes.byref(block), ctypes.c_size_t(4096)) == 0
for _ in range(int(sys.argv[1])):
    assert driver.cuDevicePrimaryCtxRelease_v2(0) == 0
