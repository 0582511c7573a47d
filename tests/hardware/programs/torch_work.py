"""Usage: torch_work.py DEVICE PART... Correct PyTorch work, whose results repeat to the bit."""

import os
import sys
import tempfile

import torch
from digest import show
from torch import nn
from torch.nn import functional


def random(device, *shape):
    return torch.randn(*shape).to(device)


def whole_numbers(device, *shape):
    """Their sums are exact, so it does not matter which kernel an autotuner picks."""
    return torch.randint(-3, 4, shape).float().to(device)


def train(model, loss_of):
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(2):
        optimizer.zero_grad()
        loss = loss_of(model)
        loss.backward()
        optimizer.step()
    return [loss, next(model.parameters())]


def training(device):
    layers = [nn.Linear(64, 128), nn.LayerNorm(128), nn.GELU(), nn.Dropout(), nn.Linear(128, 8)]
    x = random(device, 32, 64)
    return train(nn.Sequential(*layers).to(device), lambda model: model(x).square().mean())


def cudnn(device):
    assert device == "cpu" or torch.backends.cudnn.is_available()
    layers = [nn.Conv2d(8, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Conv2d(16, 8, 3)]
    x = random(device, 4, 8, 32, 32)
    return train(nn.Sequential(*layers).to(device), lambda model: model(x).square().mean())


def attention(device):
    """One tile of keys, so that the backward pass has no sums whose order could vary."""
    results = []
    for dtype in (torch.float16, torch.float32):
        inputs = [random(device, 2, 4, 32, 64).to(dtype).requires_grad_() for _ in range(3)]
        output = functional.scaled_dot_product_attention(*inputs, is_causal=True)
        output.square().sum().backward()
        results += [output, inputs[0].grad]
    return results


def fft(device):
    x = random(device, 4, 96, 128)
    return [torch.fft.irfft2(torch.fft.rfft2(x) * 2), torch.fft.fft(x).abs()]


def solvers(device):
    a = random(device, 96, 96)
    positive = a @ a.T + torch.eye(96, device=device)
    return [
        torch.linalg.solve(positive, a),
        torch.linalg.cholesky(positive),
        torch.linalg.qr(a).R,
        torch.linalg.eigvalsh(positive),
        torch.linalg.svdvals(a),
    ]


def compiled(device):
    x, weights = whole_numbers(device, 32, 64), whole_numbers(device, 64, 64).requires_grad_()
    output = torch.compile(lambda x, weights: (x @ weights + 1).relu())(x, weights)
    output.sum().backward()
    return [output, weights.grad]


def graphs(device):
    """A graph for each batch size, replayed in turn, as a server does."""
    layer = nn.Linear(64, 64).to(device).requires_grad_(False)
    stream = torch.cuda.Stream()
    captured = []
    for size in (2, 8, 32):
        x, graph = random(device, size, 64), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            layer(x).tanh()
        with torch.cuda.graph(graph, stream=stream):
            x.copy_(layer(x).tanh())
        captured.append((graph, x))
    for graph, _ in captured * 3:
        graph.replay()
    torch.cuda.synchronize()
    return [x for _, x in captured]


def nccl(device):
    # One rank needs no network. NCCL falls back to the loopback device by itself.
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    distributed = torch.distributed
    with tempfile.TemporaryDirectory() as folder:
        backend = "gloo" if device == "cpu" else "nccl"
        distributed.init_process_group(backend, f"file://{folder}/store", rank=0, world_size=1)
        x = random(device, 16, 64)
        # On one rank a sum is only a copy, and an average is a kernel.
        operations = distributed.ReduceOp
        distributed.all_reduce(x, operations.SUM if device == "cpu" else operations.AVG)
        model = nn.parallel.DistributedDataParallel(nn.Linear(64, 8).to(device))
        results = [x, *train(model, lambda model: model(x).square().mean())]
        results = [result.detach().cpu() for result in results]
        del model
        distributed.destroy_process_group()
    return results


def transformers(device):
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=256,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        attn_implementation="eager",
    )
    tokens = torch.randint(256, (2, 16)).to(device)
    model = LlamaForCausalLM(config).to(device)
    return train(model, lambda model: model(tokens, labels=tokens, use_cache=False).loss)


ALL = (training, cudnn, attention, fft, solvers, compiled, graphs, nccl, transformers)
PARTS = {part.__name__: part for part in ALL}


def make_repeatable():
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.backends.cudnn.deterministic = True
    torch.manual_seed(0)


def show_results(name, results):
    for result in results:
        show(name, result.detach().cpu().numpy())


if __name__ == "__main__":
    make_repeatable()
    for name in sys.argv[2:]:
        show_results(name, PARTS[name](sys.argv[1]))
