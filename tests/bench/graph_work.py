"""Replays the CUDA graphs that each line of its input names, and prints the time of one replay."""

import functools
import sys
import time
from statistics import median

import torch

matrix, row = torch.ones(8, 8, device="cuda"), torch.ones(8, device="cuda")
index = torch.zeros(4, dtype=torch.long, device="cuda")


def broadcast() -> None:
    matrix.add_(row)


def gather() -> None:
    """Its kernel's arguments are about twice the size."""
    matrix[index, index]


# How many graphs, the nodes of each, and what makes one node.
CASES = {"small": (1, 10, broadcast), "six": (6, 900, broadcast), "large": (6, 900, gather)}


@functools.lru_cache(maxsize=1)
def graphs_of(case: str) -> list[torch.cuda.CUDAGraph]:
    count, nodes, operation = CASES[case]
    operation()
    graphs = [torch.cuda.CUDAGraph() for _ in range(count)]
    for graph in graphs:
        with torch.cuda.graph(graph):
            for _ in range(nodes):
                operation()
    return graphs


def replay(graph: torch.cuda.CUDAGraph) -> float:
    start = time.perf_counter()
    graph.replay()
    elapsed = time.perf_counter() - start
    torch.cuda.synchronize()
    return elapsed


for request in sys.stdin:
    graphs = graphs_of(request.strip())
    print(median(replay(graphs[turn % len(graphs)]) for turn in range(120)), flush=True)
