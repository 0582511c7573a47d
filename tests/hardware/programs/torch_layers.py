"""An index is spoiled between forward and backward, so that only one layer's gradient faults."""

import torch
from torch import Tensor, nn


class Pick(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.index = torch.arange(64, device="cuda")

    def forward(self, x: Tensor) -> Tensor:
        return x.gather(0, self.index)  # culprit: layers


picks = [Pick() for _ in range(3)]
model = nn.Sequential(*(nn.Sequential(nn.Linear(64, 64), pick) for pick in picks)).cuda()
loss = model(torch.ones(64, device="cuda")).sum()
picks[1].index.data.fill_(1 << 20)
loss.backward()
torch.cuda.synchronize()
