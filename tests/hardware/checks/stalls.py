"""A kernel that does not end in time, and a process that is killed while one runs."""

from __future__ import annotations

import signal
from functools import partial

from outcome import expect
from trial import MODES, SMALL_LOG, Check, Trial
from verdict import Culprit, judge_suspects, only_finding

CULPRIT = Culprit("stalls.cu", "stall", "stuck")
# For each: the program's argument, the settings, the exit status and the kind of finding.
ENDINGS = {
    "hang": ("waits", {"GPUGUARD_HANG": "1s", "GPUGUARD_EXIT_ON": "hang"}, 87, "hang"),
    "sigkill": ("killed", {}, -signal.SIGKILL, "unfinished"),
}


def stall(trial: Trial, ending: str, mode: str) -> str:
    argument, settings, status, kind = ENDINGS[ending]
    command = [trial.program("stalls", "static"), argument]
    run = trial.guarded("run", command, MODES[mode] | settings | SMALL_LOG).expect_status(status)
    finding = only_finding(trial.report(run), kind)
    detail = judge_suspects(finding, CULPRIT)
    expect(CULPRIT.place in run.stderr, "the verdict lacks the kernel's line")
    expect(mode != "markers" or len(finding["suspects"]) == 1, f"markers leave it {detail}")
    return detail


def checks() -> list[Check]:
    return [
        Check(f"{ending}/{mode}", partial(stall, ending=ending, mode=mode), ("build/stalls",))
        for ending in ENDINGS
        for mode in ("default", "markers")
    ]
