"""Waiting for a process's GPU work, so that a fault shows now and not in some later call."""

from __future__ import annotations

import ctypes
import os
from ctypes import byref, c_int, c_uint, c_void_p


def _loaded(*names: str) -> ctypes.CDLL | None:
    for name in names:
        try:
            return ctypes.CDLL(name, os.RTLD_NOLOAD)
        except OSError:
            continue
    return None


def _wait_for_cuda(driver: ctypes.CDLL) -> None:
    current, current_device, count = c_void_p(), c_int(-1), c_int()
    if driver.cuCtxGetCurrent(byref(current)) != 0:
        return
    if current:
        driver.cuCtxGetDevice(byref(current_device))
        driver.cuCtxSynchronize()
    driver.cuDeviceGetCount(byref(count))
    for device in set(range(count.value)) - {current_device.value}:
        active, primary = c_int(), c_void_p()
        driver.cuDevicePrimaryCtxGetState(device, byref(c_uint()), byref(active))
        if not active or driver.cuDevicePrimaryCtxRetain(byref(primary), device) != 0:
            continue
        if driver.cuCtxPushCurrent_v2(primary) == 0:
            driver.cuCtxSynchronize()
            driver.cuCtxPopCurrent_v2(byref(primary))
        driver.cuDevicePrimaryCtxRelease_v2(device)


def wait() -> None:
    """For CUDA's current context and the other GPUs' primary ones, or HIP's current device."""
    if driver := _loaded("libcuda.so.1"):
        _wait_for_cuda(driver)
    elif hip := _loaded(*(f"libamdhip64.so{major}" for major in (".7", ".6", ".5", ""))):
        hip.hipDeviceSynchronize()
