"""What a host needs to pass for a PyTorch program, without the time that importing it takes."""

import ctypes
from collections.abc import Callable

pointer, ref = ctypes.c_void_p, ctypes.byref
driver = ctypes.CDLL("libcuda.so.1")
context, image = pointer(), pointer()
driver.cuInit(0)
driver.cuDevicePrimaryCtxRetain(ref(context), 0)
driver.cuCtxSetCurrent(context)
driver.cuModuleLoadData(ref(image), b"a module")


def launch(name: str) -> None:
    kernel = pointer()
    driver.cuModuleGetFunction(ref(kernel), image, name.encode())
    driver.cuLaunchKernel(kernel, 4, 1, 1, 128, 1, 1, 0, None, None, None)


def wait() -> None:
    driver.cuCtxSynchronize()


class Module:
    """Launches its kernel, if it has one, and calls each child."""

    def __init__(self, kernel: str = "", **children: "Module") -> None:
        self.kernel = kernel
        self._modules = children

    def forward(self) -> None:
        for child in list(self._modules.values()):
            if self.kernel:
                launch(self.kernel)
            child()
        if not self._modules:
            launch(self.kernel)

    def _wrapped_call_impl(self) -> None:
        self.forward()

    __call__: Callable[..., None] = _wrapped_call_impl


def numbered(modules: list[Module], kernel: str = "") -> Module:
    return Module(kernel, **{str(number): module for number, module in enumerate(modules)})
