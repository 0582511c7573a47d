"""A small PyTorch training loop that knows nothing of gpuguard."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.hidden = nn.Linear(64, 128)
        self.norm = nn.LayerNorm(128)
        self.dropout = nn.Dropout(0.1)
        self.output = nn.Linear(128, 10)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.hidden(x)
        x = self.norm(x)
        x = nn.functional.gelu(x)
        x = self.dropout(x)
        return self.output(x)


def main() -> None:
    model = Model().cuda()
    optimizer = torch.optim.Adam(model.parameters())
    for step in range(3):
        inputs = torch.randn(32, 64).cuda()
        targets = torch.randn(32, 10).cuda()
        loss = nn.functional.mse_loss(model(inputs), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step}: loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
