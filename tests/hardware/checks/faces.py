"""gpuguard.enable() on a real driver, and the verdict in an error's text and a callback."""

from __future__ import annotations

import json
from functools import partial

from outcome import expect
from trial import SMALL_LOG, Check, Trial
from verdict import Culprit, judge_suspects, only_finding

CULPRIT = Culprit("torch_enabled.py", "enabled", "index|gather")
SETTINGS = SMALL_LOG | {"GPUGUARD_DIR": "logs"}


def enabled(trial: Trial, when: str) -> str:
    planted = {"SIMGPU_FAULT": "*gather_kernel*"} if trial.machine.simulated else {}
    run = trial.bare("run", trial.script(CULPRIT.file, when), SETTINGS | planted).expect_status(0)
    process = trial.report(run)
    finding = only_finding(process, "fault")
    detail = judge_suspects(finding, CULPRIT)
    unseen = [notice for notice in process["notices"] if "not recorded" in notice]
    expect(not unseen, f"the report notes {unseen}")
    kernels = [event.get("kernel") for event in trial.events(run, "launch")]
    expect(all(kernels), f"a kernel has no name: {kernels}")
    expect(len(kernels) >= 5, f"a launch was missed, perhaps that of cuBLAS: {kernels}")
    said = {}
    for line in run.stdout.splitlines()[1:]:
        said |= json.loads(line)
    expect(said.get("told") == "fault", "the callback was not called")
    for part in (" [gpuguard: ", CULPRIT.place, ".gpuguard]"):
        expect(part in said["error"], f"the exception lacks {part}: {said['error']}")
    return detail


def too_late(trial: Trial) -> None:
    run = trial.bare("run", trial.script(CULPRIT.file, "late"), SETTINGS).expect_status(0)
    expect("too late" in run.stderr, f"there was no warning: {run.last_words}")


def in_check_macro(trial: Trial, runtime: str) -> None:
    run = trial.guarded("run", [trial.program("faults", runtime), "write"], SMALL_LOG)
    text = run.expect_status(1).stdout
    expect("was encountered [gpuguard: " in text, f"the error's text has no verdict: {text}")


def checks() -> list[Check]:
    needs = ("client/torch",)
    return [
        *(
            Check(f"enable/{when}", partial(enabled, when=when), needs)
            for when in ("first", "imported", "counted")
        ),
        Check("enable/late", too_late, needs),
        Check("error-text/shared", partial(in_check_macro, runtime="shared"), ("build/faults",)),
        Check(
            "error-text/static",
            partial(in_check_macro, runtime="static"),
            ("build/faults",),
            "the table of texts is that of NVIDIA's own runtime",
        ),
    ]
