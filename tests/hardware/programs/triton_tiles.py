"""Usage: triton_tiles.py unmasked|masked. The first stores whole tiles, past its tensor's end."""

import sys

import torch
import triton
import triton.language as tl

ROWS, WIDTH, TILE = 100, 128, 16


@triton.jit
def scale_tiles(source, target, rows, width: tl.constexpr, tile: tl.constexpr):
    index = tl.program_id(0) * tile * width + tl.arange(0, tile * width)
    tl.store(target + index, tl.load(source + index, mask=index < rows * width, other=0.0) * 2)


@triton.jit
def scale_rows(source, target, rows, width: tl.constexpr, tile: tl.constexpr):
    index = tl.program_id(0) * tile * width + tl.arange(0, tile * width)
    inside = index < rows * width
    tl.store(target + index, tl.load(source + index, mask=inside) * 2, mask=inside)


kernel = scale_rows if sys.argv[1] == "masked" else scale_tiles
source = torch.ones(ROWS, WIDTH).cuda()
target = torch.empty(ROWS, WIDTH, device="cuda")  # culprit: target
neighbour = torch.ones(WIDTH).cuda()
for rows in (32, 96, ROWS, 32):
    kernel[(triton.cdiv(rows, TILE),)](source, target, rows, WIDTH, TILE)  # culprit: store
    (target[:rows] * neighbour).sum().item()
print("neighbour", "whole" if (neighbour.cpu() == 1).all() else "damaged")
