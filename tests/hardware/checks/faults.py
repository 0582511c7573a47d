"""Real faults. In every mode the culprit is a suspect, and "certain" is never wrong."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from functools import partial

from child import Child
from needs import RUNTIMES
from outcome import NOT_RUN, Stop, expect
from trial import MODES, SMALL_LOG, Check, Trial
from verdict import Culprit, judge_suspects, only_finding

KINDS = ("read", "write", "alignment", "shared", "assert", "trap")
ALONE = ("markers", "sync")
IN_GRAPH = ("graph-markers",)


@dataclass
class Scene:
    name: str
    culprit: Culprit
    # The modes in which the manual promises certainty.
    certain_in: tuple[str, ...] = ALONE
    hardware_only: str = ""
    # For Python.
    arguments: tuple[str, ...] = ()
    clients: tuple[str, ...] = ("torch",)
    # A client's kernels compute nothing on the simulator, which has to be told to fault them.
    planted: dict = field(default_factory=dict)

    @property
    def modes(self) -> list[str]:
        return [mode for mode in MODES if mode not in IN_GRAPH or mode in self.certain_in]


def in_queue(name: str, kernel: str, **options) -> Scene:
    return Scene(name, Culprit("faults.cu", "queue", kernel), **options)


def on_own_line(name: str, kernel: str, certain_in: tuple[str, ...]) -> Scene:
    return Scene(name, Culprit("faults.cu", name, kernel), certain_in)


NATIVE = [
    *(in_queue(kind, f"bad_{kind}") for kind in KINDS),
    in_queue("stack", "bad_stack", hardware_only="the simulator has no limit on a kernel's stack"),
    in_queue("busy-stream", "bad_write", certain_in=("sync",)),
    on_own_line("graph", "bad_node", IN_GRAPH),
    on_own_line("programmatic-first", "early_trigger", ()),
    on_own_line("programmatic-second", "bad_write", ()),
]

PYTHON = [
    Scene(
        "train",
        Culprit("train.py", "train", "gather|indexSelect"),
        # Its grid has a block for each token. Three steps pass.
        planted={"SIMGPU_FAULT_SIZE": 77, "SIMGPU_FAULT_SKIP": 3, "SIMGPU_FAULT_CODE": 710},
    ),
    Scene(
        "triton",
        Culprit("triton_work.py", "triton", "spread_rows"),
        arguments=("faults",),
        clients=("torch", "triton"),
        planted={"SIMGPU_FAULT": "spread_rows"},
    ),
    Scene(
        "numba",
        Culprit("numba_work.py", "numba", "reverse_row"),
        arguments=("faults",),
        clients=("numba",),
        planted={"SIMGPU_FAULT": "*reverse_row*"},
    ),
    # cuBLAS may overlap its kernels by programmatic launches.
    Scene(
        "cublas",
        Culprit("torch_faults.py", "cublas", "(?i)gemm|nvjet|cutlass"),
        certain_in=("sync",),
        arguments=("cublas",),
        planted={"SIMGPU_FAULT": "*gemm*"},
    ),
    Scene(
        "sampling",
        Culprit("torch_faults.py", "sampling", "assert_async"),
        arguments=("sampling",),
        planted={"SIMGPU_FAULT": "*assert_async*", "SIMGPU_FAULT_CODE": 710},
    ),
    Scene(
        "stale-graph",
        Culprit("torch_faults.py", "stale_graph", "erf"),
        certain_in=IN_GRAPH,
        arguments=("stale_graph",),
        planted={"SIMGPU_FAULT": "*erf_kernel*"},
    ),
]


def judge(trial: Trial, run: Child, scene: Scene, mode: str) -> tuple[dict, str]:
    if run.status == 0:
        raise Stop(NOT_RUN, "the GPU let it pass without a fault")
    finding = only_finding(trial.report(run), "fault")
    # Under MPS the fault could always be another client's.
    promised = mode in scene.certain_in and not trial.machine.gpu["mps"]
    detail = judge_suspects(finding, scene.culprit, promised)
    # The process printed its own verdict, before the report was made.
    verdict = run.stderr.partition("gpuguard: ")[2].partition("Full report")[0]
    expect(re.search(rf"{scene.culprit.place}\b", verdict), "the verdict lacks the culprit's line")
    expect(re.search(scene.culprit.kernel, verdict), "the verdict lacks the culprit's name")
    expect(("(certain" in verdict) == finding["certain"], "verdict and report differ in certainty")
    return finding, f"{finding['error']}: {detail}"


def expect_ran_well(trial: Trial, run: Child, command: list) -> None:
    if "ran well" in run.stdout:
        return
    if "ran well" not in (bare := trial.bare("bare", command)).stdout:
        raise Stop(NOT_RUN, f"it fails without gpuguard too: {bare.last_words}")
    expect(False, f"it failed before its fault was due: {run.last_words}")


def native(trial: Trial, scene: Scene, runtime: str, mode: str) -> str:
    command = [trial.program("faults", runtime), scene.name]
    run = trial.guarded("run", command, MODES[mode] | SMALL_LOG)
    expect_ran_well(trial, run, command)
    finding, detail = judge(trial, run, scene, mode)
    seen = run.expect_status(1).stdout.split()[-1]
    expect(finding["error"] == seen, f"the program got {seen}, not {finding['error']}")
    return detail


def python(trial: Trial, scene: Scene, mode: str) -> str:
    planted = scene.planted if trial.machine.simulated else {}
    command = trial.script(scene.culprit.file, *scene.arguments)
    run = trial.guarded("run", command, MODES[mode] | planted)
    # A fault that is planted by name comes at the kernel's first run.
    if "SIMGPU_FAULT" not in planted:
        expect_ran_well(trial, run, command)
    return judge(trial, run, scene, mode)[1]


def behind_fault(trial: Trial, kind: str) -> str:
    run = trial.bare("run", [trial.program("behind_fault", "static"), kind]).expect_status(0)
    good, bad = map(json.loads, run.stdout.splitlines())
    if good != {"error": 0, "queued": 1, "ahead": 1, "behind": 1, "kernel": 1}:
        raise Stop(NOT_RUN, f"behind a kernel that runs well: {good}")
    expect(not bad["behind"], f"A MARKER LANDED BEHIND THE FAULT: {bad}")
    expect(not bad["kernel"], f"a kernel ran behind the fault: {bad}")
    if not bad["error"] or not bad["queued"]:
        raise Stop(NOT_RUN, f"there was no fault, or no marker was queued behind it: {bad}")
    expect(bad["ahead"], f"the marker ahead of the fault was lost: {bad}")
    return f"nothing landed behind error {bad['error']}"


def checks() -> list[Check]:
    return [
        Check(
            f"fault/{scene.name}/{mode}",
            partial(python, scene=scene, mode=mode),
            tuple(f"client/{name}" for name in scene.clients),
        )
        for scene in PYTHON
        for mode in scene.modes
    ] + [
        Check(
            f"fault/{scene.name}/{runtime}/{mode}",
            partial(native, scene=scene, runtime=runtime, mode=mode),
            ("build/faults",),
            scene.hardware_only,
        )
        for scene in NATIVE
        for runtime in RUNTIMES
        for mode in scene.modes
    ]


def behind_fault_checks() -> list[Check]:
    """They need the GPU to themselves: another process's turn could hide a race."""
    return [
        Check(f"behind-fault/{kind}", partial(behind_fault, kind=kind), ("build/behind_fault",))
        for kind in KINDS
    ]
