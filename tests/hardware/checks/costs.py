"""What each mode costs. Every variant is a process, and they take turns with the GPU."""

from __future__ import annotations

import contextlib
import shutil
import time
from statistics import median

from child import Child
from outcome import NOT_RUN, SKIPPED, Stop, expect
from trial import EVERY_MODE, Check, Trial

# The second bare process shows the noise.
BASELINES = {"bare": {}, "bare-again": {}, "launch-blocking": {"CUDA_LAUNCH_BLOCKING": 1}}
FEWEST_ROUNDS, MOST_ROUNDS = 3, 9


def take_turns(trial: Trial, workers: dict[str, Child], works: tuple[str, ...]) -> dict:
    """The seconds of each work and variant, in each round."""
    samples = {work: {name: [] for name in workers} for work in works}
    names = list(workers)
    # Round 0 warms up.
    for number in range(1 + (FEWEST_ROUNDS if trial.machine.simulated else MOST_ROUNDS)):
        start, first = time.monotonic(), number % len(names)
        for work in works:
            for name in names[first:] + names[:first]:
                seconds = float(workers[name].ask(work))
                if number > 0:
                    samples[work][name].append(seconds)
        # It leaves time to end the workers and read their logs.
        if number >= FEWEST_ROUNDS and 2 * time.monotonic() - start + 8 > trial.deadline:
            break
    return samples


def figures_of(rounds: list[float], bare: list[float]) -> dict:
    ratios = [ours / theirs for ours, theirs in zip(rounds, bare)]
    return {"seconds": median(rounds), "over_bare": median(ratios), "rounds": rounds}


def table(figures: dict) -> str:
    lines = ["", " " * 16 + "".join(f"{work:>22}" for work in figures)]
    for name in next(iter(figures.values())):
        cells = (variants[name] for variants in figures.values())
        texts = (f"{cell['seconds'] * 1e6:.2f} us {cell['over_bare']:6.2f}x" for cell in cells)
        lines.append(f"{name:<16}" + "".join(f"{text:>22}" for text in texts))
    return "\n".join(lines)


def measure(trial: Trial, command: list, works: tuple[str, ...], others: dict[str, list]) -> str:
    if trial.machine.gpu["compute_mode"]:
        raise Stop(SKIPPED, "the GPU admits one process at a time, so none can take turns")
    variants = {name: (command, settings) for name, settings in BASELINES.items()}
    variants |= {name: (other, {}) for name, other in others.items()}
    variants |= {mode: (trial.under_gpuguard(command), EVERY_MODE[mode]) for mode in EVERY_MODE}
    workers = {}
    with contextlib.ExitStack() as stack:
        for name, (words, settings) in variants.items():
            workers[name] = trial.start(name, words, settings, talks=True)
            stack.callback(workers[name].end)
        samples = take_turns(trial, workers, works)
        trial.together(*(worker.wait for worker in workers.values()))
    for work, rounds in samples.items():
        trial.figures[work] = {name: figures_of(rounds[name], rounds["bare"]) for name in rounds}
    for worker in workers.values():
        worker.expect_status(0)
    notices = {}
    for mode in EVERY_MODE:
        process = trial.report(workers[mode])
        shutil.rmtree(workers[mode].folder / "logs")
        expect(process["calls"] >= 100 * FEWEST_ROUNDS, f"{mode} mode did not record the calls")
        notices[mode] = set(process["notices"])
    # A mode that turned itself off says so, and would look cheap.
    if doubts := set().union(*notices.values()) - notices["default"]:
        raise Stop(NOT_RUN, f"a mode did not run as asked: {doubts}{table(trial.figures)}")
    return table(trial.figures)


def native(trial: Trial) -> str:
    return measure(trial, [trial.program("costs", "static")], ("call", "until done"), {})


def torch(trial: Trial) -> str:
    command = trial.script("torch_costs.py")
    works = ("launch", "launch-bound step", "GPU-bound step", "graph replay")
    return measure(trial, command, works, {"memory-history": [*command, "history"]})


def checks() -> list[Check]:
    return [
        Check("cost/launch", native, ("build/costs",)),
        Check("cost/torch", torch, ("client/torch",)),
    ]
