"""Usage: pool.py COUNT   So many forked workers each leave work in flight, and end by _exit."""

import ctypes
import multiprocessing
import sys

runtime = ctypes.CDLL("libcudart.so.13")


def work(_):
    block = ctypes.c_void_p()
    assert runtime.cudaMalloc(ctypes.byref(block), ctypes.c_size_t(4096)) == 0
    assert runtime.cudaMemsetAsync(block, 0, ctypes.c_size_t(4096), None) == 0


pool = multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1)
pool.map(work, range(int(sys.argv[1])), chunksize=1)
pool.close()
pool.join()
