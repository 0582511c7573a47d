"""Usage: out_of_memory.py recovers|fails. Run it with 1 GiB of GPU memory."""

import sys

import torch


def megabytes(count):
    return count << 20


weights = torch.empty(megabytes(600), dtype=torch.uint8, device="cuda")  # site: weights
if sys.argv[1] == "recovers":
    del weights
try:
    batch = torch.empty(megabytes(700), dtype=torch.uint8, device="cuda")  # site: batch
except torch.OutOfMemoryError:
    print("OutOfMemoryError")
torch.ones(1, device="cuda")
print("retries", torch.cuda.memory_stats()["num_alloc_retries"])
