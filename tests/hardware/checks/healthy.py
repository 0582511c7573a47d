"""Correct work gives the same output with and without gpuguard, which says nothing."""

from __future__ import annotations

import json
from functools import partial

from child import Child
from needs import RUNTIMES
from outcome import NOT_RUN, Stop, expect
from trial import EVERY_MODE, SMALL_LOG, Check, Trial
from verdict import our_lines

TORCH = ("client/torch",)
VENDORS_LIBRARY = "NVIDIA's libraries beneath it cannot start on the simulator"
PROFILED = ("training", "cudnn", "attention", "fft", "solvers")


def compare(trial: Trial, command: list, modes: tuple[str, ...], settings: dict) -> list[Child]:
    """Returns the guarded runs."""
    bare, *guarded = trial.together(
        partial(trial.bare, "bare", command),
        *(partial(trial.guarded, mode, command, EVERY_MODE[mode] | settings) for mode in modes),
    )
    if bare.status != 0 or not bare.stdout:
        raise Stop(NOT_RUN, f"it fails without gpuguard too: {bare.last_words}")
    for mode, run in zip(modes, guarded):
        run.expect_status(0)
        if run.stdout != bare.stdout:
            if trial.bare("bare-again", command).stdout != bare.stdout:
                raise Stop(NOT_RUN, "its output differs from run to run without gpuguard too")
            expect(False, f"in {mode} mode its output differs from the bare one")
        expect(not our_lines(run.stderr), f"in {mode} mode: {our_lines(run.stderr)[:3]}")
        kinds = [finding["kind"] for finding in trial.report(run)["findings"]]
        expect(not kinds, f"in {mode} mode the report finds {kinds}")
    return guarded


def launches(events: list[dict]) -> list[dict]:
    return [
        e for e in events if e["kind"] == "launch" and not e.get("captured") and not e["status"]
    ]


def native(trial: Trial, runtime: str) -> str:
    for run in compare(trial, [trial.program("healthy", runtime)], tuple(EVERY_MODE), SMALL_LOG):
        made = int(run.stdout.split()[-1])
        names = [event.get("kernel") or "" for event in launches(trial.events(run, "launch"))]
        expect(len(names) == made, f"{len(names)} launches were recorded, of {made}")
        expect(all(name.startswith("mix") for name in names), f"they are named {set(names)}")
    return f"{made} launches in each mode"


def client(trial: Trial, script: tuple[str, ...]) -> str:
    # Graph markers imply markers, so that mode adds the most to the GPU's work.
    modes = ("default",) if trial.machine.simulated else ("default", "graph-markers", "coredump")
    run = compare(trial, trial.script(*script), modes, {})[0]
    events = trial.events(run, "launch,graph-launch")
    expect(events, "no launch was recorded")
    unnamed = [event["api"] for event in launches(events) if not event.get("kernel")]
    expect(not unnamed, f"{len(unnamed)} launches have no name, by {set(unnamed)}")
    return f"{len(events)} launches"


def launches_between(events: list[dict], part: str) -> list[dict]:
    labels = [event.get("label") for event in events]
    return launches(events[labels.index(f"before {part}") : labels.index(f"after {part}")])


def profiler(trial: Trial) -> str:
    command = trial.script("torch_profiled.py", "cuda", *PROFILED)
    # The solvers make many calls, and the first part must still be in the log.
    (run,) = compare(trial, command, ("default",), {"GPUGUARD_LOG_SIZE": "64M"})
    counted = json.loads((run.folder / "kernels.json").read_text())
    if not any(counted.values()):
        raise Stop(NOT_RUN, f"torch.profiler saw no kernel: {run.last_words}")
    events = trial.events(run, "launch,sync")
    ours = {part: [e.get("kernel") for e in launches_between(events, part)] for part in PROFILED}
    (run.folder / "launches.json").write_text(json.dumps(ours, indent=1))
    counts = ", ".join(f"{part} {len(ours[part])} of {len(counted[part])}" for part in PROFILED)
    expect(all(len(ours[part]) == len(counted[part]) for part in PROFILED), f"recorded: {counts}")
    return counts


def rehearse(trial: Trial) -> None:
    """What only a GPU can run must at least be sound Python."""
    run = trial.bare("cpu", trial.script("torch_profiled.py", "cpu", *PROFILED, "nccl"))
    shown = {line.split()[0] for line in run.expect_status(0).stdout.splitlines()}
    expect(shown >= {*PROFILED, "nccl"}, f"it gave results only for {shown}")


def checks(simulated: bool) -> list[Check]:
    def python(name: str, *script: str, needs: tuple[str, ...], hardware_only: str = "") -> Check:
        return Check(f"healthy/{name}", partial(client, script=script), needs, hardware_only)

    def torch(part: str, *clients: str, hardware_only: str = "") -> Check:
        needs = (*TORCH, *(f"client/{name}" for name in clients))
        script = ("torch_work.py", "cuda", part)
        return python(f"torch-{part}", *script, needs=needs, hardware_only=hardware_only)

    # The slowest come first.
    return [
        torch("compiled", "triton"),
        torch("transformers", "transformers"),
        Check("healthy/torch-profiler", profiler, TORCH, "the simulator has no CUPTI"),
        python("jax", "jax_work.py", "cuda", needs=("client/jax",), hardware_only=VENDORS_LIBRARY),
        python("cupy", "cupy_work.py", needs=("client/cupy",), hardware_only=VENDORS_LIBRARY),
        python("triton", "triton_work.py", "healthy", needs=(*TORCH, "client/triton")),
        python("numba", "numba_work.py", "healthy", needs=("client/numba",)),
        *(torch(p, hardware_only=VENDORS_LIBRARY) for p in ("nccl", "cudnn", "fft", "solvers")),
        *(torch(part) for part in ("training", "attention", "graphs")),
        *([Check("healthy/rehearsal-on-cpu", rehearse, TORCH)] if simulated else []),
        *(
            Check(f"healthy/nvcc-{runtime}", partial(native, runtime=runtime), ("build/healthy",))
            for runtime in RUNTIMES
        ),
    ]
