"""Does what each line of its input names, on PyTorch, and prints one number for it."""

import os
import sys
import time
from pathlib import Path

import torch

if os.environ.get("BENCH_MEMORY_HISTORY"):
    # With its defaults, which keep native and Python stacks, but in a ring like ours.
    torch.cuda.memory._record_memory_history(max_entries=100_000)
if os.environ.get("BENCH_ANOMALY_MODE"):
    # Only for the forward stacks: its search for NaN would wait for the GPU at every node.
    torch.autograd.set_detect_anomaly(True, check_nan=False)

# Small enough that the CPU does nothing but launch.
layers = [layer for _ in range(8) for layer in (torch.nn.Linear(64, 64), torch.nn.GELU())]
model = torch.nn.Sequential(*layers, torch.nn.LayerNorm(64)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, foreach=False)
batch = torch.ones(8, 64, device="cuda")


def step() -> float:
    start = time.perf_counter()
    for _ in range(10):
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / 10


def op() -> float:
    start = time.perf_counter()
    for _ in range(2000):
        torch.add(batch, batch)
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / 2000


def tensor() -> float:
    start = time.perf_counter()
    for _ in range(2000):
        torch.empty_like(batch)
    return (time.perf_counter() - start) / 2000


def memory() -> float:
    """Resident bytes, beyond the log."""
    total, counted = 0, True
    for line in Path("/proc/self/smaps").read_text().splitlines():
        if "-" in line.split()[0]:
            counted = not line.endswith(".gpuguard")
        elif counted and line.startswith("Rss:"):
            total += int(line.split()[1]) * 1024
    return total


def verdict() -> float:
    """From a launch that the simulator makes fault, to PyTorch's exception."""
    step()
    start = time.perf_counter()
    try:
        torch.sigmoid(batch)
        torch.cuda.synchronize()
    except RuntimeError:
        return time.perf_counter() - start
    raise AssertionError("the kernel did not fault")


WORK = {work.__name__: work for work in (step, op, tensor, memory, verdict)}
for request in sys.stdin:
    print(WORK[request.strip()](), flush=True)
