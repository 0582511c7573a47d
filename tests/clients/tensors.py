"""Usage: tensors.py SCENE. Run it with 1 GiB of GPU memory."""

import collections
import contextlib
import ctypes
import json
import os
import signal
import sys

import torch
from torch import nn

MIB = 1 << 20
ODD_SIZE = 777 * 1024


def megabytes(count: int) -> torch.Tensor:
    return torch.empty(count * MIB, dtype=torch.uint8, device="cuda")  # site: megabytes


def print_figures() -> None:
    by_line: collections.Counter[int] = collections.Counter()
    for segment in torch.cuda.memory._snapshot()["segments"]:
        for block in segment["blocks"]:
            lines = [f["line"] for f in block.get("frames", ()) if f["filename"] == __file__]
            if block["state"] == "active_allocated" and lines:
                by_line[lines[0]] += block["size"]
    stats = torch.cuda.memory_stats()
    figures = {
        "bytes": torch.cuda.memory_allocated(),
        "peak_bytes": torch.cuda.max_memory_allocated(),
        "reserved_bytes": torch.cuda.memory_reserved(),
        "fragmented_bytes": stats["inactive_split_bytes.all.current"],
        "by_line": by_line,
    }
    print(json.dumps(figures), flush=True)


def train(steps: int, leak_mib: int) -> list:
    model = nn.Sequential(nn.Linear(512, 2048), nn.ReLU(), nn.Linear(2048, 512)).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    kept = [model, optimizer]
    for _ in range(steps):
        output = model(torch.randn(512, 512, device="cuda"))
        loss = output.square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        kept.append(loss.detach())
        if leak_mib:
            kept.append(output.detach().repeat(leak_mib, 1))  # site: leak
    return kept


def killed() -> None:
    torch.cuda.memory._record_memory_history(stacks="python")
    _kept = train(60, leak_mib=2)
    print_figures()
    os.kill(os.getpid(), signal.SIGKILL)


def leaks_in_a_function() -> None:
    train(60, leak_mib=2)


def fills_the_gpu() -> None:
    train(1000, leak_mib=16)


def dies_at_its_limit() -> None:
    torch.cuda.memory._record_memory_history(stacks="python")
    torch.cuda.set_per_process_memory_fraction(0.25)
    try:
        train(1000, leak_mib=4)
    finally:
        print_figures()


def trains() -> list:
    return train(60, leak_mib=0)


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(MIB, device="cuda"))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (x * self.weight).tanh()


def one_pass() -> torch.Tensor:
    return nn.Sequential(*(Block() for _ in range(40)))(torch.ones(MIB, device="cuda"))


def generates() -> list:
    token = torch.ones(1, 8192, device="cuda")
    cache = [token] * 24
    for _ in range(60):
        for layer, keys in enumerate(cache):
            cache[layer] = torch.cat([keys, token * 2])
    return cache


def searches() -> None:
    for size in (4000, 3000, 2000):
        try:
            megabytes(size)
        except torch.cuda.OutOfMemoryError:
            torch.ones(1, device="cuda")
    try:
        torch.empty(1500 * MIB, device="cuda")
    except torch.cuda.OutOfMemoryError:
        print("found")


def fails_twice() -> None:
    kept = megabytes(2)
    for size in (4000, 3000):
        with contextlib.suppress(torch.cuda.OutOfMemoryError):
            megabytes(size)
    kept += 1


def sums_its_losses() -> torch.Tensor:
    model = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.GELU(), torch.nn.Tanh()).cuda()
    batch, total = torch.ones(512, 512, device="cuda"), 0
    for _ in range(60):
        total += model(batch).mean()  # site: total
    return total


def optional_nulls() -> None:
    torch.ones(8, 64, device="cuda").softmax(-1).sigmoid()
    torch.cuda.synchronize()


def fragments() -> None:
    megabytes(900)
    pieces = [megabytes(30) for _ in range(30)]
    del pieces[::2]
    megabytes(200)


def graph() -> None:
    workspace = torch.empty(ODD_SIZE, device="cuda")  # site: workspace
    x = torch.ones(ODD_SIZE, device="cuda")
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        torch.sigmoid(x, out=workspace)
    del workspace  # site: dropped
    # More frees at its address than the log has room for.
    for _ in range(5000):
        torch.empty(ODD_SIZE, device="cuda")
    pooled = torch.cuda.CUDAGraph()
    with torch.cuda.graph(pooled):
        x.tanh().cos()
    pooled.replay()
    captured.replay()
    torch.cuda.synchronize()


def queued() -> None:
    x = torch.empty(ODD_SIZE, device="cuda")  # site: queued
    _y = x.sigmoid()
    del x  # site: released
    torch.cuda.synchronize()


def disagrees() -> None:
    """As a release would whose reports mean something else."""
    kept = megabytes(4)
    dlvsym = ctypes.CDLL(None).dlvsym
    dlvsym.restype = ctypes.c_void_p
    name = b"_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
    report = ctypes.CFUNCTYPE(None, *[ctypes.c_uint64] * 5)(dlvsym(None, name, b"GPUGUARD_0"))
    for _ in range(2):
        report(kept.data_ptr() + 512, 512, 512, 512, 1)


held = globals()[sys.argv[1]]()
