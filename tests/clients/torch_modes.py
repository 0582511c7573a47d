"""Usage: torch_modes.py MODE. Each mode reaches the GPU by another of PyTorch's routes."""

import sys

import torch
from torch.nn.functional import gelu


def graph(x):
    gelu_graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(gelu_graph):
        y = torch.tanh(x)
        y = gelu(y)  # site: graph
        y = y * 2
    gelu_graph.replay()  # site: replay
    return y


def spoiled(x):
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        gelu(x).sum().item()  # site: spoiled


def compiled(x):
    return torch.compile(lambda value: gelu(value) + 1)(x)  # site: compile


def allocator(x):
    held = torch.empty(600 << 20, dtype=torch.uint8, device="cuda")  # site: held
    try:
        torch.empty_like(held)
    except torch.OutOfMemoryError:
        print("OutOfMemoryError")
    return gelu(x)  # site: allocator


def loader(x):
    data = torch.utils.data.TensorDataset(torch.randn(64, 64))
    for (batch,) in torch.utils.data.DataLoader(data, 32, num_workers=2, pin_memory=True):
        x = gelu(batch.cuda(non_blocking=True))  # site: loader
    return x


modes = {
    "graph": graph,
    "spoiled": spoiled,
    "compile": compiled,
    "allocator": allocator,
    "loader": loader,
}
modes[sys.argv[1]](torch.randn(32, 64, device="cuda")).sum().item()
