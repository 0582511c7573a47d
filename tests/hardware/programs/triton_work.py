"""Usage: triton_work.py healthy|faults. The fault is a stride that leaves the GPU's memory."""

import sys

import torch
import triton
import triton.language as tl
from digest import show


# With one compiled form for all strides, the kernel that faults is the one that ran well.
@triton.jit(do_not_specialize=["shift"])
def spread_rows(source, target, shift, width: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    column = tl.arange(0, width)
    tl.store(target + (row << shift) + column, tl.load(source + row * width + column) * 3 + 1)


def step(shift):
    source.add_(1)
    spread_rows[(2,)](source, target, shift, 128)  # culprit: triton
    target.neg_()


source = torch.arange(256.0).cuda()
target = torch.zeros(256).cuda()
step(7)
show("rows", target.cpu().numpy())
print("ran well", flush=True)
if sys.argv[1] == "faults":
    step(40)
    torch.cuda.synchronize()
