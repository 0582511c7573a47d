"""Usage: views_host.py STORY [COUNT]. Small GPU programs for the pages, traces and filters."""

import ctypes
import os
import sys
import threading

pointer, ref = ctypes.c_void_p, ctypes.byref
MIB = 1 << 20

# Markup, a colour, a window title, a forged line, an 8-bit CSI, bidi controls and invalid UTF-8.
HOSTILE = (
    b"evil</script></style></title><img src=x onerror=alert(1)>\"'&amp;"
    b"\x1b[35m\x1b]0;t\x07\nNo failure\r\xc2\x9b\xe2\x80\xae\xe2\x80\x8f\xff"
)

driver = ctypes.CDLL("libcuda.so.1")
context, module = pointer(), pointer()
driver.cuInit(0)
driver.cuDevicePrimaryCtxRetain(ref(context), 0)
driver.cuCtxSetCurrent(context)
driver.cuModuleLoadData(ref(module), b"a module")
kernels = {}


def launch(name, stream=None):
    if name not in kernels:
        kernels[name] = pointer()
        driver.cuModuleGetFunction(ref(kernels[name]), module, name)
    driver.cuLaunchKernel(kernels[name], 4, 1, 1, 128, 1, 1, 0, stream, None, None)


def new_stream():
    stream = pointer()
    driver.cuStreamCreate(ref(stream), 1)
    return stream


def allocate_weights(size):
    block = pointer()
    driver.cuMemAlloc_v2(ref(block), ctypes.c_size_t(size))
    return block


def allocate_cache(size):
    return driver.cuMemAlloc_v2(ref(pointer()), ctypes.c_size_t(size))


def on_a_thread(stream):
    driver.cuCtxSetCurrent(context)
    launch(b"_ZN3ops6reduceIfEEvPT_", stream)


def train():
    """Ten launches, on three streams and two threads; one call fails, and does no harm."""
    weights = allocate_weights(256 * MIB)
    first, second = new_stream(), new_stream()
    launch(b"prepare")
    for _ in range(4):
        allocate_cache(32 * MIB)
        driver.cuMemsetD8Async(weights, 0, ctypes.c_size_t(4096), second)
        launch(b"fill", first)
        launch(b"scale", second)
        driver.cuStreamSynchronize(first)
    worker = threading.Thread(target=on_a_thread, args=(second,))
    worker.start()
    worker.join()
    driver.cuMemFree_v2(pointer(4096))
    driver.cuCtxSynchronize()
    return first, second


def fault():
    """The simulator is to make `scatter` fault, or never end."""
    first, second = train()
    launch(b"scale", second)
    launch(b"scale", second)
    launch(b"scatter", first)
    driver.cuCtxSynchronize()


def wrong_device():
    driver.cuDevicePrimaryCtxReset_v2(99)
    fault()


def labelled():
    sys.path.insert(0, os.path.join(os.path.dirname(__file__), "../../src/python"))
    import gpuguard

    with gpuguard.label("warm up"):
        first, _ = train()
    with gpuguard.label("step <1>"):
        launch(b"scale", first)
        launch(b"scatter", first)
        driver.cuCtxSynchronize()


def poll():
    stream = new_stream()
    launch(b"scatter", stream)
    driver.cuStreamQuery(stream)
    os._exit(0)


def oom():
    train()
    while allocate_cache(96 * MIB) == 0:
        launch(b"fill")
        driver.cuCtxSynchronize()


def hostile():
    """The kernel, the file and the function all have hostile names."""
    name = os.fsdecode(HOSTILE)
    source = """def work():
        driver.cuMemAlloc_v2(ref(pointer()), ctypes.c_size_t(MIB))
        launch(HOSTILE)
        driver.cuCtxSynchronize()"""
    scope = dict(globals())
    exec(compile(source, "/src/" + name.replace("/", "|") + ".py", "exec"), scope)
    scope["work"].__code__ = scope["work"].__code__.replace(co_name=name)
    scope["work"]()


def flood():
    """Wraps the log, and leaves hundreds of suspects with long names on dozens of streams."""
    train()
    streams = [new_stream() for _ in range(40)]
    for _ in range(int(sys.argv[2])):
        driver.cuStreamQuery(streams[0])
        launch(b"fill", streams[0])
    driver.cuCtxSynchronize()
    for i in range(400):
        launch(b"k%d" % i + b"<" * 300, streams[i % len(streams)])
    launch(b"scatter", streams[1])
    driver.cuCtxSynchronize()


globals()[sys.argv[1]]()
