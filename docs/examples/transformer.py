"""Trains a 4-layer transformer. Its third step alone calls floor, so a fault can be put there."""

import torch
from torch import nn


def main() -> None:
    layer = nn.TransformerEncoderLayer(128, 4, 256, batch_first=True)
    model = nn.TransformerEncoder(layer, 4).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    for step in range(3):
        output = model(torch.randn(8, 32, 128).cuda())
        loss = output.square().mean()
        if step == 2:
            output.detach().floor()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step}: loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
