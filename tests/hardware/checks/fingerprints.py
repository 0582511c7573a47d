"""Crashes of one bug have one fingerprint, whatever the GPU's timing and addresses were."""

from __future__ import annotations

import json
from functools import partial

from child import Child
from outcome import NOT_RUN, Stop, expect
from trial import SMALL_LOG, Check, Trial


def grouped(trial: Trial, commands: list[list], repeats: int, settings: dict) -> str:
    def crash(number: int, command: list) -> Child:
        return trial.guarded(f"run{number}", command, settings | {"RANK": number})

    runs = trial.together(*(partial(crash, *each) for each in enumerate(commands * repeats)))
    if any(run.status == 0 for run in runs):
        raise Stop(NOT_RUN, "the GPU let it pass without a fault")
    command = [trial.machine.command, "triage", "--json", *(run.folder / "logs" for run in runs)]
    groups = json.loads(trial.start("triage", command, {}).wait().stdout)["groups"]
    faults = [group for group in groups if group["kind"] == "fault"]
    counts = [group["count"] for group in faults]
    expect(counts == [repeats] * len(commands), f"the groups have {counts} crashes")
    expect(all(group["gpus"] for group in faults), "a group names no GPU")
    return "; ".join(group["summary"] for group in faults)


def native(trial: Trial) -> str:
    program = trial.program("faults", "static")
    return grouped(trial, [[program, "write"], [program, "assert"]], 3, SMALL_LOG)


def pytorch(trial: Trial) -> str:
    return grouped(trial, [trial.script("torch_faults.py", "sampling")], 2, {})


def checks() -> list[Check]:
    return [
        Check("fingerprint/native", native, ("build/faults",)),
        Check("fingerprint/torch", pytorch, ("client/torch",), "its kernels have no twins"),
    ]
