"""Usage: hangs.py item|poll. Waits for a kernel, which the simulator can be told never to end."""

import sys
import time

import torch

x = torch.ones(64, device="cuda")
torch.cuda.synchronize()
y = torch.nn.functional.gelu(x)  # site: stuck
total = y.sum()
if sys.argv[1] == "poll":
    done = torch.cuda.Event()
    done.record()
    while not done.query():  # site: poll
        time.sleep(0.001)
print(total.item())  # site: item
