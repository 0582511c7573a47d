import os

import quadrants as qd

qd.init(arch=qd.amdgpu, debug=True, enable_fallback=False, offline_cache=False)
depths = qd.field(qd.i32, shape=256)


@qd.kernel
def check_depths():
    for i in depths:
        assert depths[i] < 0


def step():
    check_depths()  # site: launch


try:
    step()
except RuntimeError as error:
    print("caught", error, flush=True)
    # Quadrants' destructor would meet the error too, and abort.
    os._exit(3)
