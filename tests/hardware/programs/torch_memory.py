"""Usage: torch_memory.py BYTES | leaks. Runs out of memory at once, or bit by bit, and goes on."""

import sys

import torch

x = torch.ones(6 << 20, device="cuda")
kept = []
try:
    if sys.argv[1] == "leaks":
        for _ in range(40):
            kept.append(x * 2)  # culprit: leaks
    else:
        torch.empty(int(sys.argv[1]), dtype=torch.uint8, device="cuda")  # culprit: at-once
except torch.cuda.OutOfMemoryError:
    print("out of memory")
x.add_(1)
torch.cuda.synchronize()
