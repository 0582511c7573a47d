"""Usage: torch_enabled.py WHEN. Started with no preload, it enables gpuguard, and then faults."""

import json
import sys

import gpuguard

when = sys.argv[1]
if when == "first":
    assert gpuguard.enable()

import torch  # noqa: E402

if when == "counted":
    assert torch.cuda.is_available()
if when == "late":
    torch.ones(1, device="cuda")
    sys.exit(gpuguard.enable())
assert gpuguard.enable()
gpuguard.on_finding(lambda finding: print(json.dumps({"told": finding.kind}), flush=True))

table = torch.ones(100, 64, device="cuda")
(table @ table.T).sum().item()
rows = torch.full((77,), 1000, device="cuda")
torch.cuda.synchronize()
print("ran well", flush=True)
try:
    picked = table[rows]  # culprit: enabled
    torch.cuda.synchronize()
except RuntimeError as error:
    print(json.dumps({"error": str(error)}))
