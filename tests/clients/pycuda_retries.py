"""PyCUDA collects garbage and retries when an allocation fails. Needs a GPU of 256 MiB."""

import gc

import pycuda.driver as cuda

cuda.init()
context = cuda.Device(0).make_context()
gc.disable()
cycle = [cuda.mem_alloc(160 << 20)]
cycle.append(cycle)
del cycle
block = cuda.mem_alloc(160 << 20)
print("retried")
try:
    cuda.mem_alloc(160 << 20)
except cuda.MemoryError as error:
    print("PyCUDA's own:", error)
context.pop()
