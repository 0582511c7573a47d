"""A training loop that labels its steps, waits for the backward pass's kernels, and reads why it
failed."""

import json

import gpuguard
import torch
from torch import nn


def train() -> None:
    model = nn.Sequential(nn.Linear(64, 128), nn.GELU(), nn.Linear(128, 10)).cuda()
    for step in range(3):
        gpuguard.set_label(f"step {step}")
        with gpuguard.label("forward"):
            loss = model(torch.randn(32, 64).cuda()).square().mean()
        with gpuguard.label("backward"), gpuguard.sync():
            loss.backward()
        loss.item()


try:
    train()
except RuntimeError:
    for finding in gpuguard.findings():
        summary = {"kind": finding.kind, "certain": finding.certain, "kernel": finding.kernel}
        print(json.dumps(summary))
    raise
