"""Correct CuPy work: its own kernels, one from source, cuBLAS and a second stream."""

import cupy
import numpy as np
from digest import show

triple = cupy.RawKernel(
    'extern "C" __global__ void triple(float* x) { x[blockIdx.x * 64 + threadIdx.x] *= 3; }',
    "triple",
)
x = cupy.asarray(np.random.default_rng(0).integers(-3, 4, (64, 64)).astype(np.float32))
triple((64,), (64,), (x,))
show("product", (x @ x + 1).sum(axis=0).get())
with cupy.cuda.Stream(non_blocking=True):
    show("stream", cupy.maximum(x, 0).get())
