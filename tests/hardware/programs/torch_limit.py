"""Leaks during training until PyTorch's own limit, and prints PyTorch's figures as it dies."""

import torch

LIMIT = 512 << 20

torch.cuda.set_per_process_memory_fraction(LIMIT / torch.cuda.get_device_properties(0).total_memory)
weight = torch.ones(256, 256, device="cuda", requires_grad=True)
kept = []
try:
    for _ in range(LIMIT >> 20):
        (torch.ones(64, 256, device="cuda") @ weight).sum().backward()
        kept.append(torch.ones(3 << 20, device="cuda"))  # culprit: leaks
finally:
    fragmented = torch.cuda.memory_stats()["inactive_split_bytes.all.current"]
    print(torch.cuda.memory_allocated(), torch.cuda.memory_reserved(), fragmented)
