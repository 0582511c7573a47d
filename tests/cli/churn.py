"""Usage: churn.py code|kernels. Makes new call sites or kernels for a while, and then `last`."""

import ctypes
import sys
from pathlib import Path

pointer, ref = ctypes.c_void_p, ctypes.byref
driver = ctypes.CDLL("libcuda.so.1")
context = pointer()
driver.cuInit(0)
driver.cuDevicePrimaryCtxRetain(ref(context), 0)
driver.cuCtxSetCurrent(context)


def load(name):
    module, kernel = pointer(), pointer()
    driver.cuModuleLoadData(ref(module), b"a module")
    driver.cuModuleGetFunction(ref(kernel), module, name.encode())
    return module, kernel


def launch(kernel):
    driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None)


def anonymous_bytes():
    return int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]) << 10


def churn(numbers):
    for number in numbers:
        module, kernel = load(f"generated_{number}_{'x' * 60}")
        launch(kernel)
        driver.cuCtxSynchronize()
        driver.cuModuleUnload(module)


def handle_request(kernel):
    launch(kernel)


other, last = load("other")[1], load("last")[1]
if sys.argv[1] == "code":
    for number in range(300):
        exec(
            compile(
                "driver.cuLaunchKernel(other, *[1] * 6, 0, None, None, None)\n" * 100,
                f"<generated {number}>",
                "exec",
            )
        )
        driver.cuCtxSynchronize()
else:
    churn(range(20_000))
    before = anonymous_bytes()
    churn(range(20_000, 50_000))
    print(anonymous_bytes() - before, flush=True)
    launch(other)
handle_request(last)
driver.cuCtxSynchronize()
