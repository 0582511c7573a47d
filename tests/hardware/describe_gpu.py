"""Prints what the driver says of GPU 0 as JSON, or ends with the reason why there is none.

It runs as a child, since a driver that is in trouble can hang or abort. It then stays until its
input ends: without persistence mode, each process would spend seconds starting the GPU anew.
"""

import ctypes
import json
import sys
from pathlib import Path

ATTRIBUTES = {
    "integrated": 18,
    "compute_mode": 20,
    "major": 75,
    "minor": 76,
    "uses_host_page_tables": 100,
}
MPS_ENABLED = 133

try:
    driver = ctypes.CDLL("libcuda.so.1")
except OSError as error:
    sys.exit(f"NVIDIA's driver is not installed ({error})")


def ask(function, result, *arguments):
    if status := getattr(driver, function)(ctypes.byref(result), *arguments):
        sys.exit(f"{function} gave error {status}")
    return result.value


if status := driver.cuInit(0):
    sys.exit(f"the driver finds no device (cuInit gave error {status})")
device = ask("cuDeviceGet", ctypes.c_int(), 0)
facts = {
    "name": ask("cuDeviceGetName", ctypes.create_string_buffer(256), 255, device).decode(),
    "cuda": ask("cuDriverGetVersion", ctypes.c_int()),
    "bytes": ask("cuDeviceTotalMem_v2", ctypes.c_size_t(), device),
}
for name, number in ATTRIBUTES.items():
    facts[name] = ask("cuDeviceGetAttribute", ctypes.c_int(), number, device)
# A driver that is too old to be asked leaves it at 0.
mps = ctypes.c_int()
driver.cuDeviceGetAttribute(ctypes.byref(mps), MPS_ENABLED, device)
facts["mps"] = mps.value
facts["wsl"] = Path("/dev/dxg").exists()
maps = Path("/proc/self/maps").read_text().splitlines()
facts["driver"] = next(line[line.index("/") :] for line in maps if "/libcuda.so" in line)
print(json.dumps(facts), flush=True)
sys.stdin.read()
