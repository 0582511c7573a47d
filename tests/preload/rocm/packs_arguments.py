"""Reaches HIP as Quadrants does: by dlopen and dlsym, with a handler of its own for SIGABRT, and
with a kernel's arguments in one buffer whose size is an int. Usage: packs_arguments.py CODE_OBJECT
"""

import ctypes
import faulthandler
import pathlib
import struct
import sys

faulthandler.enable()
hip = ctypes.CDLL("libamdhip64.so")
module, kernel, block = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
assert hip.hipInit(0) == 0
assert hip.hipModuleLoadData(ctypes.byref(module), pathlib.Path(sys.argv[1]).read_bytes()) == 0
assert hip.hipModuleGetFunction(ctypes.byref(kernel), module, b"Store") == 0
assert hip.hipMalloc(ctypes.byref(block), ctypes.c_size_t(4)) == 0

packed = ctypes.create_string_buffer(struct.pack("bPh", 7, block.value, 300))
size = (ctypes.c_int * 2)(len(packed), -1)
extra = (ctypes.c_void_p * 5)(1, ctypes.addressof(packed), 2, ctypes.addressof(size), 3)
hip.hipModuleLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, extra)  # site: launch
print(hip.hipStreamSynchronize(None))
