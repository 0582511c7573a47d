"""Usage: rank.py PART... Rank N of a job plays part N, or else the last one."""

import ctypes
import os
import signal
import sys

cuda = ctypes.CDLL("libcuda.so.1")
module = ctypes.c_void_p()


def start():
    context = ctypes.c_void_p()
    assert cuda.cuInit(0) == 0
    assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert cuda.cuCtxSetCurrent(context) == 0
    assert cuda.cuModuleLoadData(ctypes.byref(module), b".version 8.0\n.target sm_80\n") == 0
    step()


def launch(name):
    kernel = ctypes.c_void_p()
    assert cuda.cuModuleGetFunction(ctypes.byref(kernel), module, name.encode()) == 0
    cuda.cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, None, None, None)


def step(kernel="forward"):
    launch(kernel)
    return cuda.cuCtxSynchronize()


def allocate(size):
    return cuda.cuMemAlloc_v2(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(size))


def all_reduce():
    launch("ncclDevKernel_AllReduce")
    cuda.cuStreamSynchronize(None)


def clean_up():
    launch("ncclDevKernel_Barrier")
    cuda.cuCtxSynchronize()


def play(part):
    if part == "absent":
        return
    start()
    if part == "oom":
        allocate(1 << 40)
        clean_up()
    elif part == "probe":
        allocate(1 << 40)
        for _ in range(200):
            step()
    elif part == "wait":
        all_reduce()
    elif part == "fault":
        step("scatter")
        sys.exit(1)
    elif part == "stuck":
        step("spinKernel")
    elif part == "raise":
        sys.exit(3)
    elif part == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    elif part == "idle":
        print("idle", flush=True)
        sys.stdin.read()
    else:
        assert part == "finish", part


def main():
    os.environ.update(SIMGPU_HANG="*Kernel*", SIMGPU_FAULT="scatter")
    if "FAKE_HOST" in os.environ:
        name = os.environ["FAKE_HOST"].encode()
        assert ctypes.CDLL(None).sethostname(name, len(name)) == 0
    rank = int(os.environ.get("RANK", os.environ.get("OMPI_COMM_WORLD_RANK", "0")))
    parts = sys.argv[1:]
    # "fault/finish" is for a first and a second attempt.
    attempts = parts[min(rank, len(parts) - 1)].split("/")
    play(attempts[min(int(os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")), len(attempts) - 1)])


main()
