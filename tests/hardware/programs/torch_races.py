"""Usage: torch_races.py racy|fixed|legal|compiled

The first two run the same scenes, with one race each or none. The others are correct programs.
"""

import sys

import torch
from torch import Tensor, nn

WIDTH = 1024
MODE = sys.argv[1]
FIXED = MODE != "racy"
main, side = torch.cuda.current_stream(), torch.cuda.Stream()


def ones(*shape: int) -> Tensor:
    made = torch.ones(*shape, device="cuda")
    torch.cuda.synchronize()
    return made


def offload() -> None:
    x = ones(256, WIDTH)
    for weights in [torch.ones(WIDTH).pin_memory() for _ in range(3)]:
        with torch.cuda.stream(side):
            gain = weights.to("cuda", non_blocking=True)  # culprit: offload-then
        main.wait_stream(side)
        x = nn.functional.layer_norm(x, (WIDTH,), gain)  # culprit: offload
        if FIXED:
            gain.record_stream(main)
        del gain


def missing_wait() -> None:
    x = ones(WIDTH, 8)
    with torch.cuda.stream(side):
        x.add_(1)  # culprit: wait
    if FIXED:
        main.wait_stream(side)
    x.sum()  # culprit: wait-then


def strided() -> None:
    x = ones(WIDTH, 8)
    with torch.cuda.stream(side):
        x.t().contiguous()  # culprit: strided
    if FIXED:
        side.synchronize()
    x.zero_()  # culprit: strided-then


def staging() -> None:
    buffer = torch.zeros(WIDTH).pin_memory()
    for value in (1, 2):
        buffer.fill_(value)
        buffer.to("cuda", non_blocking=True)  # culprit: staging
        if FIXED:
            main.synchronize()


def replay() -> None:
    x, graph = ones(WIDTH), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = x * 2  # culprit: replay
    graph.replay()
    if FIXED:
        side.wait_stream(main)
    with torch.cuda.stream(side):
        y.neg()  # culprit: replay-then
    torch.cuda.synchronize()


def make_model() -> nn.Module:
    layers = nn.Linear(64, 64), nn.GELU(), nn.Dropout(), nn.LayerNorm(64), nn.Linear(64, 64)
    return nn.Sequential(*layers).cuda()


def prefetching_loader() -> None:
    model = make_model()
    optimizer = torch.optim.AdamW(model.parameters())
    data = torch.utils.data.TensorDataset(torch.randn(256, 64))
    for (batch,) in torch.utils.data.DataLoader(data, 16, num_workers=1, pin_memory=True):
        with torch.cuda.stream(side):
            x = batch.cuda(non_blocking=True) * 2
        main.wait_stream(side)
        x.record_stream(main)
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()


def parallel_branches() -> None:
    left, right, x = make_model(), make_model(), ones(16, 64)
    for _ in range(3):
        side.wait_stream(main)
        with torch.cuda.stream(side):
            aside = left(x)
        y = right(x)
        main.wait_stream(side)
        aside.record_stream(main)
        (y + aside).sum().backward()


def disjoint_views() -> None:
    x, shared = ones(64, 64), ones(32)
    for parts in ((x[:32, :32], x[32:, :32]), (x[:, :32], x[:, 32:]), (x[0, ::2], x[0, 1::2])):
        for stream, part in zip((main, side), parts):
            with torch.cuda.stream(stream):
                part.add_(shared).mul_(2).sum()
                torch._foreach_add_([part], 1)
        torch.cuda.synchronize()


def graphs_side_by_side() -> None:
    x, graphs, outputs = ones(WIDTH), [torch.cuda.CUDAGraph() for _ in range(2)], []
    for graph in graphs:
        with torch.cuda.graph(graph):
            origin = torch.cuda.current_stream()
            side.wait_stream(origin)
            with torch.cuda.stream(side):
                aside = x.sin().cos()
            y = x.exp().log()
            origin.wait_stream(side)
            outputs.append((y + aside).clone())
    for _ in range(3):
        for stream, graph in zip((main, side), graphs):
            with torch.cuda.stream(stream):
                graph.replay()
    torch.cuda.synchronize()


def compiled() -> None:
    function = torch.compile(lambda x: (x.sin() + 1).relu(), mode="reduce-overhead")
    for _ in range(4):
        with torch.cuda.stream(side):
            x = torch.ones(WIDTH).pin_memory().to("cuda", non_blocking=True)
        main.wait_stream(side)
        x.record_stream(main)
        function(x).sum()


SCENES = {
    "racy": (offload, missing_wait, strided, staging, replay),
    "fixed": (offload, missing_wait, strided, staging, replay),
    "legal": (prefetching_loader, parallel_branches, disjoint_views, graphs_side_by_side),
    "compiled": (compiled,),
}
for scene in SCENES[MODE]:
    scene()
    torch.cuda.synchronize()
print("done")
