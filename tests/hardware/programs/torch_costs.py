"""Usage: torch_costs.py [history]. For each line of its input, prints what that work takes."""

import sys
import time

import torch
from torch import nn

if sys.argv[1:] == ["history"]:
    torch.cuda.memory._record_memory_history(max_entries=100_000)


def training_step(layers, width, batch, dtype):
    options = {"device": "cuda", "dtype": dtype}
    model = nn.Sequential()
    for _ in range(layers):
        model.extend([nn.Linear(width, width, **options), nn.GELU()])
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, foreach=False)
    x = torch.randn(batch, width, **options)

    def step():
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()

    return step


small = torch.ones(64, device="cuda")
small.neg_()
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    for _ in range(100):
        small.neg_()

# Each with the number of times that it runs between two waits.
WORK = {
    "launch": (small.neg, 200),
    "launch-bound step": (training_step(8, 64, 8, torch.float32), 2),
    "GPU-bound step": (training_step(4, 4096, 8192, torch.float16), 2),
    "graph replay": (graph.replay, 10),
}

for line in sys.stdin:
    work, batch = WORK[line.strip()]
    torch.cuda.synchronize()
    start, times = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < 0.04:
        for _ in range(batch):
            work()
        torch.cuda.synchronize()
        times += batch
    print(elapsed / times, flush=True)
