"""Usage: gpu_job.py STEP...   A job on the simulated runtime that takes these steps in turn."""

import ctypes
import os
import signal
import sys

runtime = ctypes.CDLL("libcudart.so.13")
block = ctypes.c_void_p()
runtime.cudaMalloc(ctypes.byref(block), ctypes.c_size_t(4096))

for step in sys.argv[1:]:
    if step == "work":
        runtime.cudaMemsetAsync(block, 0, ctypes.c_size_t(4096), None)
    elif step == "oom":
        runtime.cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(1 << 45))
    elif step == "wait":
        print("ready", flush=True)
        sys.stdin.read()
    elif step == "_exit":
        os._exit(0)
    else:
        os.kill(os.getpid(), signal.Signals[step])
