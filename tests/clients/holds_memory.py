"""Usage: holds_memory.py MODE. Prints torch.cuda.memory_reserved() and its peak at the end."""

import sys

import torch
from torch import nn


def train(steps, keep):
    model = nn.Sequential(*(nn.Linear(1024, 1024, device="cuda") for _ in range(10)))
    kept = []
    for step in range(steps):
        output = model(torch.randn(256 + 128 * (step * 7 % 10), 1024, device="cuda"))
        output.sum().backward()
        for weight in model.parameters():
            weight.data -= 0.1 * weight.grad
        model.zero_grad()
        if keep:
            kept.append(torch.empty(40 << 20, dtype=torch.uint8, device="cuda"))  # site: kept
    return model, kept


def cublas():
    square = torch.ones(8, 8, device="cuda")
    free, _ = torch.cuda.mem_get_info()
    torch.empty(free - (4 << 20), dtype=torch.uint8, device="cuda")
    try:
        square @ square  # site: product
    except RuntimeError as error:
        print(error)


if sys.argv[1] == "cublas":
    cublas()
else:
    held = train(20, keep=sys.argv[1] == "leaks")
    if sys.argv[1] == "empties":
        torch.cuda.empty_cache()
print(torch.cuda.memory_reserved(), torch.cuda.max_memory_reserved())
