import torch
import triton
import triton.language as tl


@triton.jit
def double_values(values, count: tl.constexpr):
    index = tl.arange(0, count)
    tl.store(values + index, tl.load(values + index) * 2)


double_values[(1,)](torch.ones(64, device="cuda"), 64)  # site: launch
torch.cuda.synchronize()
