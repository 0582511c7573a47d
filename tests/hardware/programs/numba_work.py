"""Usage: numba_work.py healthy|faults. The fault is a row too long for its shared memory."""

import sys

import numpy as np
from digest import show
from numba import cuda, float32

SHARED_BYTES = 1024


@cuda.jit
def reverse_row(row):
    staged = cuda.shared.array(0, float32)
    for i in range(cuda.threadIdx.x, row.size, cuda.blockDim.x):
        staged[i] = row[i]
    cuda.syncthreads()
    for i in range(cuda.threadIdx.x, row.size, cuda.blockDim.x):
        row[i] = staged[row.size - 1 - i]


@cuda.jit
def add_one(row):
    row[cuda.threadIdx.x] += 1


def step(length):
    row = cuda.to_device(np.arange(length, dtype=np.float32))
    add_one[1, 64](row)
    reverse_row[1, 64, 0, SHARED_BYTES](row)  # culprit: numba
    add_one[1, 64](row)
    return row.copy_to_host()


show("row", step(SHARED_BYTES // 4))
print("ran well", flush=True)
if sys.argv[1] == "faults":
    step(1 << 18)
