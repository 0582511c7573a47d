"""A fault in backward is traced to its forward op and its layer."""

from __future__ import annotations

from functools import partial

from outcome import expect
from trial import MODES, Check, Trial
from verdict import Culprit, only_finding

CULPRIT = Culprit("torch_layers.py", "layers")


def backward(trial: Trial, mode: str) -> str:
    # The simulator faults the first such kernel, which is the last layer's.
    simulated = trial.machine.simulated
    planted = {"SIMGPU_FAULT": "*ReduceAdd*"} if simulated else {}
    layer = "2.1" if simulated else "1.1"
    run = trial.guarded("run", trial.script(CULPRIT.file), MODES[mode] | planted)
    finding = only_finding(trial.report(run), "fault")
    suspects = finding["suspects"]
    found = [suspect["layer"] for suspect in suspects if CULPRIT.is_at(suspect["forward_site"])]
    expect(layer in found, f"the suspects from {CULPRIT.place} are of {found}, not of {layer}")
    if mode == "sync":
        expect(finding["certain"], f"not certain: {finding['doubts']}")
        expect(f"in backward  of {layer} (Pick)" in run.stderr, "the verdict lacks the layer")
    return f"layer {layer}, among {len(suspects)} suspects"


def checks() -> list[Check]:
    return [
        Check(f"layer/backward/{mode}", partial(backward, mode=mode), ("client/torch",))
        for mode in ("default", "sync")
    ]
