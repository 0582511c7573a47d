"""Usage: uses_extension.py EXTENSION fault|oom"""

import ctypes
import sys

extension = ctypes.CDLL(sys.argv[1])


def look_up(index):
    extension.launch_gather(ctypes.c_size_t(index))  # site: launch


def allocate():
    print("returned", extension.allocate_too_much())  # site: allocate


if sys.argv[2] == "fault":
    look_up(3)
    print("first copy", extension.read_result())
    look_up(1 << 32)  # site: bad index
    print("second copy", extension.read_result())  # site: messenger
else:
    extension.call_catching(ctypes.CFUNCTYPE(None)(allocate))
