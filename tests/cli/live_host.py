"""A GPU program that runs each line of its stdin as Python, and answers with a line of JSON."""

import ctypes
import dataclasses
import json
import os
import sys
import threading

import gpuguard

pointer, ref = ctypes.c_void_p, ctypes.byref
driver = ctypes.CDLL("libcuda.so.1")
context, module = pointer(), pointer()
kernels = {}


def start():
    driver.cuInit(0)
    driver.cuDevicePrimaryCtxRetain(ref(context), 0)
    driver.cuCtxSetCurrent(context)
    driver.cuModuleLoadData(ref(module), b"a module")
    kernels.clear()


def launch(*names, stream=None):
    if not context:
        start()
    for name in names:
        if name not in kernels:
            kernels[name] = pointer()
            driver.cuModuleGetFunction(ref(kernels[name]), module, name.encode())
        driver.cuLaunchKernel(kernels[name], 4, 1, 1, 128, 1, 1, 0, stream, None, None)


def wait():
    return driver.cuCtxSynchronize()


def new_stream():
    stream = pointer()
    driver.cuStreamCreate(ref(stream), 1)
    return stream


def allocate(size):
    return driver.cuMemAlloc_v2(ref(pointer()), ctypes.c_size_t(size))


def in_thread(work, join=True):
    def run():
        driver.cuCtxSetCurrent(context)
        work()

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    if join:
        thread.join()
    return thread


def findings():
    return [dataclasses.asdict(finding) for finding in gpuguard.findings()]


def keep_launching():
    launch("tick")
    os.write(1, f"{os.getpid()}\n".encode())
    while True:
        launch("tick")
        wait()
        threading.Event().wait(0.01)


if sys.argv[1:] == ["loop"]:
    keep_launching()
for line in sys.stdin:
    code = json.loads(line)
    try:
        program = compile(code, "<test>", "eval")
    except SyntaxError:
        program = compile(code, "<test>", "exec")
    print(json.dumps(eval(program), default=str), flush=True)
