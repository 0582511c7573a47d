import numpy as np
from numba import cuda


@cuda.jit
def double_values(values):
    values[cuda.grid(1)] *= 2


values = cuda.to_device(np.ones(1 << 16, np.float32))
double_values[256, 256](values)  # site: launch
values.copy_to_host()
