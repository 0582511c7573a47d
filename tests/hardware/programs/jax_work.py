"""Usage: jax_work.py PLATFORM [BYTES]. With BYTES, it also asks for a result of that size."""

import os
import sys

# By default JAX takes three quarters of the GPU, and refuses a large request without asking CUDA.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ["JAX_PLATFORMS"] = sys.argv[1]
if sys.argv[2:]:
    os.environ["XLA_PYTHON_CLIENT_ALLOCATOR"] = "platform"

import jax
import numpy as np
from digest import show


@jax.jit
@jax.value_and_grad
def step(weights, x):
    return jax.nn.relu(x @ weights).sum()


# Sums of whole numbers are exact, so it does not matter which kernel the autotuner picks.
generator = np.random.default_rng(0)
weights, x = generator.integers(-3, 4, (2, 64, 64)).astype(np.float32)
if sys.argv[2:]:
    row = jax.numpy.ones(1 << 20, np.float32)
    scales = np.ones(-(-int(sys.argv[2]) // row.nbytes), np.float32)
    try:
        jax.vmap(lambda scale: row * scale)(scales).block_until_ready()
    except (RuntimeError, ValueError) as error:
        print("out of memory" if "RESOURCE_EXHAUSTED" in str(error) else error)
for _ in range(3):
    for result in step(weights, x):
        show("step", np.asarray(result))
