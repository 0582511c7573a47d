"""Usage: torch_faults.py SCENE. Each scene runs well first, and then faults."""

import sys
from types import SimpleNamespace

import torch

# A tensor of this many floats has a block of the driver's to itself, which empty_cache() unmaps.
SIDE = 4096


def ran_well():
    torch.cuda.synchronize()
    print("ran well", flush=True)


def cublas():
    """A view that does not keep its weights alive, as a careless extension makes."""
    x = torch.ones(64, SIDE, device="cuda")
    y = torch.empty_like(x)
    weights = torch.ones(SIDE, SIDE, device="cuda")
    unowned = SimpleNamespace(__cuda_array_interface__=weights.__cuda_array_interface__)
    view = torch.as_tensor(unowned, device="cuda")
    assert view.data_ptr() == weights.data_ptr()

    def step():
        x.mul_(0.5)
        torch.mm(x, view, out=y)  # culprit: cublas
        y.relu_()

    step()
    ran_well()
    del weights
    torch.cuda.empty_cache()
    step()


def sampling():
    """A row whose every logit is masked has NaN for its probabilities."""
    logits = torch.randn(8, 500, device="cuda")

    def step():
        probabilities = logits.softmax(-1)
        tokens = torch.multinomial(probabilities, 1)  # culprit: sampling
        return tokens + 1

    step()
    ran_well()
    logits[5].fill_(-torch.inf)
    step()


def stale_graph():
    """A graph outlives a buffer that it was captured with."""
    x = torch.ones(SIDE, SIDE, device="cuda")
    buffer = torch.empty_like(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        x.mul_(0.5)
        torch.erf(x, out=buffer)  # culprit: stale_graph
        x.add_(1)
    graph.replay()
    ran_well()
    del buffer
    torch.cuda.empty_cache()
    graph.replay()
    torch.cuda.synchronize()


{scene.__name__: scene for scene in (cublas, sampling, stale_graph)}[sys.argv[1]]()
torch.cuda.synchronize()
