"""Two backward passes. The second is given its gradient, so it launches nothing by itself."""

import torch

x = torch.ones(8, device="cuda", requires_grad=True)
gradient = torch.ones(8, device="cuda")
torch.tanh(x).sum().backward()  # site: first
y = torch.nn.functional.gelu(x)
y.backward(gradient)  # site: second
torch.cuda.synchronize()
