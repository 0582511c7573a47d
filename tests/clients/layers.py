"""Each scene launches kernels that no other does. The last is there to be faulted."""

import contextlib
import sys
import threading
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint, set_checkpoint_early_stop

Op = Callable[[Tensor], Tensor]


class Apply(nn.Module):
    def __init__(self, op: Op) -> None:
        super().__init__()
        self.op = op

    def forward(self, x: Tensor) -> Tensor:
        return self.op(x)  # site: op


class Block(nn.Module):
    def __init__(self, op: Op) -> None:
        super().__init__()
        self.inner = Apply(op)

    def forward(self, x: Tensor) -> Tensor:
        return self.inner(x)


class Model(nn.Module):
    """Only its second block does anything."""

    def __init__(self, op: Op, reentrant: bool | None = None) -> None:
        super().__init__()
        self.blocks = nn.ModuleList([Block(torch.clone), Block(op), Block(torch.clone)])
        self.reentrant = reentrant

    def forward(self, x: Tensor) -> Tensor:
        for block in self.blocks:
            if self.reentrant is None:
                x = block(x)
            else:
                x = checkpoint(block, x, use_reentrant=self.reentrant)
        return x

    def training_step(self, x: Tensor) -> Tensor:
        return self.blocks[1](x)


class Custom(torch.autograd.Function):
    @staticmethod
    def forward(context: object, x: Tensor) -> Tensor:
        return x.clone()

    @staticmethod
    def backward(context: object, gradient: Tensor) -> Tensor:
        return gradient.erfc()  # site: custom


def fail(gradient: Tensor) -> None:
    raise ZeroDivisionError


def batch() -> Tensor:
    return torch.ones(8, device="cuda", requires_grad=True)


functional = nn.functional
Model(functional.gelu)(batch()).sum().backward()
for model in (Model(functional.silu, reentrant=True), Model(functional.mish, reentrant=False)):
    with set_checkpoint_early_stop(False):
        model(batch()).sum().backward()
Model(Custom.apply)(batch()).sum().backward()
Model(functional.hardswish).training_step(batch()).sum().backward()

# These threads give their nodes the same numbers, and have ended before backward.
losses = []
for model in (Model(functional.softplus), Block(functional.logsigmoid)):
    thread = threading.Thread(target=lambda run=model: losses.append(run(batch()).sum()))
    thread.start()
    thread.join()
sum(losses).backward()

x = batch()
(slope,) = torch.autograd.grad(Model(torch.sin)(x).sum(), x, create_graph=True)
slope.sum().backward()

# A node of the CPU's runs on this thread, which its exception must not leave in backward.
on_cpu = Model(torch.tanh)(torch.ones(8, requires_grad=True))
on_cpu.register_hook(fail)
with contextlib.suppress(ZeroDivisionError):
    on_cpu.sum().backward()
batch().detach().floor()  # site: after

if "compiled" in sys.argv:
    compiled = nn.Sequential(torch.compile(Block(functional.elu), backend="aot_eager"))
    compiled(batch()).sum().backward()

loss = Model(functional.hardsigmoid)(batch()).sum()  # site: entry
loss.backward()  # site: backward
torch.cuda.synchronize()
