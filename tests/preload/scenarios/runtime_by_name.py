"""Usage: runtime_by_name.py LIBRARY PREFIX. Reaches a runtime through dlopen and dlsym alone."""

import ctypes
import sys

runtime = ctypes.CDLL(sys.argv[1])
block = ctypes.c_void_p()
print(runtime[sys.argv[2] + "Malloc"](ctypes.byref(block), ctypes.c_size_t(768)))  # site: malloc
print(runtime[sys.argv[2] + "Free"](block))
