"""A training loop that knows nothing of gpuguard. Its last batch holds a token out of range."""

import torch
from torch import nn

WORDS = 1000


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(WORDS, 64)
        self.output = nn.Linear(64, 8)

    def forward(self, tokens):
        tokens = tokens.clamp(min=0)
        x = self.embedding(tokens)  # culprit: train
        return self.output(x.relu())


model = Model().cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(4):
    tokens = torch.randint(WORDS, (77,))
    if step == 3:
        tokens[40] = WORDS
        print("ran well", flush=True)
    loss = model(tokens.cuda()).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print("loss", loss.item())
