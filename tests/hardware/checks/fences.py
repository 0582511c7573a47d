"""Under a fence, an overrun or a use after free faults in its kernel; correct work still runs."""

from __future__ import annotations

import re
from functools import partial

from child import Child
from needs import RUNTIMES
from outcome import NOT_RUN, Stop, expect
from trial import SMALL_LOG, Check, Trial
from verdict import Culprit, judge_suspects, only_finding, our_lines

FENCE = {"GPUGUARD_FENCE": 1}
BUILT = ("build/fenced",)
# The kernel, its launch, where the address lies, and where that block was made.
MISTAKES = {
    "tiles": ("scale_tiles", "tiles", "past", "out"),
    "read": ("get", "read", "past", "table"),
    "pitched": ("put", "row", "past", "image"),
    "freed": ("put_through", "stale", "freed", "made"),
    "freed-async": ("put_through", "stale", "freed", "made"),
}
CORRECT = ("masked", "queries", "frees", "capture", "reset", "ipc")


def judge_fault(trial: Trial, run: Child, culprit: Culprit, kind: str, made: Culprit) -> str:
    finding = only_finding(trial.report(run), "fault")
    if trial.machine.gpu["mps"]:
        return judge_suspects(finding, culprit)
    detail = judge_suspects(finding, culprit, must_be_certain=True)
    expect(finding["address"], f"the driver gave no address: {detail}")
    place = finding["address"]["places"][0]
    right = place["kind"] == kind and made.is_at(place["block"]["allocated_at"])
    expect(right and place["block"]["fenced"], f"the address is said to be {place['text']}")
    return f"{detail}, {place['text']}"


def count_fenced(trial: Trial, run: Child) -> str:
    notes = "\n".join(trial.report(run)["notices"])
    counted = re.search(r"guarded [1-9].*", notes)
    expect(counted and "refused" not in counted[0], f"the report says: {notes}")
    return counted[0]


def mistake(trial: Trial, scene: str, runtime: str) -> str:
    kernel, launch, kind, made = MISTAKES[scene]
    run = trial.guarded("run", [trial.program("fenced", runtime), scene], FENCE | SMALL_LOG)
    culprit = Culprit("fenced.cu", launch, kernel)
    return judge_fault(trial, run, culprit, kind, Culprit("fenced.cu", made))


def slack(trial: Trial) -> str:
    run = trial.guarded("run", [trial.program("fenced", "static"), "slack"], FENCE | SMALL_LOG)
    finding = only_finding(trial.report(run.expect_status(0)), "overrun")
    expect((finding["first_byte"], finding["last_byte"]) == (404, 407), "other bytes are named")
    return judge_suspects(finding, Culprit("fenced.cu", "slack", "put"))


def correct(trial: Trial, scene: str, runtime: str) -> str:
    command = [trial.program("fenced", runtime), scene]
    run = trial.guarded("run", command, FENCE | SMALL_LOG)
    if run.status != 0 and (bare := trial.bare("bare", command)).status != 0:
        raise Stop(NOT_RUN, f"it fails without gpuguard too: {bare.last_words}")
    # That scene ends with a mistake of another kind.
    lines = [line for line in our_lines(run.expect_status(0).stderr) if scene != "capture"]
    expect(not lines, f"gpuguard says {lines[:3]}")
    return count_fenced(trial, run)


def triton(trial: Trial, form: str) -> str:
    twin = {"SIMGPU_TWIN": trial.machine.scratch / "fenced.twin"} if trial.machine.simulated else {}
    run = trial.guarded("run", trial.script("triton_tiles.py", form), FENCE | twin)
    if form == "unmasked":
        store = Culprit("triton_tiles.py", "store", "scale_tiles")
        return judge_fault(trial, run, store, "past", Culprit("triton_tiles.py", "target"))
    expect(run.expect_status(0).stdout == "neighbour whole\n", f"it printed {run.stdout!r}")
    expect(not our_lines(run.stderr), f"gpuguard says {our_lines(run.stderr)[:3]}")
    return count_fenced(trial, run)


def torch(trial: Trial, parts: tuple[str, ...]) -> str:
    command = trial.script("torch_work.py", "cuda", *parts)
    bare, run = trial.together(
        partial(trial.bare, "bare", command), partial(trial.guarded, "run", command, FENCE)
    )
    if bare.status != 0:
        raise Stop(NOT_RUN, f"it fails without gpuguard too: {bare.last_words}")
    expect(not our_lines(run.stderr), f"gpuguard says {our_lines(run.stderr)[:3]}")
    run.expect_status(0)
    # The simulator computes nothing, so its results are whatever the memory held.
    expect(trial.machine.simulated or run.stdout == bare.stdout, "its output differs from bare")
    return count_fenced(trial, run)


def cost(trial: Trial) -> str:
    command = [trial.program("fenced", "static"), "churn"]
    runs = {"bare": trial.bare("bare", command), "fence": trial.guarded("run", command, FENCE)}
    for variant, run in runs.items():
        for block, us in map(str.split, run.expect_status(0).stdout.splitlines()):
            trial.figures[f"{block} {variant}"] = float(us)
    times = ", ".join(f"{name} {us:.1f} us" for name, us in trial.figures.items())
    return f"an allocation and its free: {times}"


def checks() -> list[Check]:
    clients = (*BUILT, "client/torch", "client/triton")
    own, vendors = ("training", "attention", "graphs"), ("cudnn", "fft", "solvers", "nccl")
    no_libraries = "NVIDIA's libraries cannot start on the simulator"
    return [
        *(
            Check(f"fence/triton-{f}", partial(triton, form=f), clients)
            for f in ("unmasked", "masked")
        ),
        Check("fence/torch", partial(torch, parts=own), ("client/torch",)),
        Check(
            "fence/torch-libraries", partial(torch, parts=vendors), ("client/torch",), no_libraries
        ),
        Check("fence/slack", slack, BUILT),
        *(
            Check(f"fence/{scene}/{runtime}", partial(body, scene=scene, runtime=runtime), BUILT)
            for body, scenes in ((mistake, MISTAKES), (correct, CORRECT))
            for scene in scenes
            for runtime in RUNTIMES
        ),
    ]


def cost_checks() -> list[Check]:
    return [Check("cost/fence", cost, BUILT)]
