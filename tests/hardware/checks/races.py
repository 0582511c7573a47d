"""GPUGUARD_CHECK=races finds PyTorch's races by their lines, and none in correct work."""

from __future__ import annotations

from functools import partial

from outcome import expect
from trial import Check, Trial
from verdict import Culprit, our_lines

RACES = {"GPUGUARD_CHECK": "races"}
SCRIPT = "torch_races.py"
# For each scene: its cause, and the kernel or call that comes first.
EXPECTED = {
    "offload": ("missing-record-stream", "layer_norm"),
    "wait": ("missing-wait", "elementwise"),
    "strided": ("missing-wait", "elementwise"),
    "staging": ("host-write", "Memcpy"),
    "replay": ("missing-wait", "elementwise"),
}
LIBRARIES = ("training", "cudnn", "attention", "fft", "solvers", "graphs", "nccl")


def judge_races(findings: list[dict]) -> None:
    causes = [finding.get("cause", finding["kind"]) for finding in findings]
    expect(causes == [cause for cause, _ in EXPECTED.values()], f"it finds {causes}")
    for finding, (scene, (_, kernel)) in zip(findings, EXPECTED.items()):
        first, *later = finding["suspects"]
        expect(Culprit(SCRIPT, scene, kernel).is_suspect(first), f"{scene} begins elsewhere")
        ends_there = all(Culprit(SCRIPT, f"{scene}-then").is_suspect(work) for work in later)
        expect(ends_there, f"{scene} ends elsewhere")


def racy(trial: Trial) -> None:
    run = trial.guarded("run", trial.script(SCRIPT, "racy"), RACES).expect_status(0)
    judge_races(trial.report(run)["findings"])


def silent(trial: Trial, script: tuple[str, ...]) -> str:
    run = trial.guarded("run", trial.script(*script), RACES).expect_status(0)
    expect(not our_lines(run.stderr), f"a false alarm: {our_lines(run.stderr)[:3]}")
    report = trial.report(run)
    expect(not report["findings"], "the report has findings")
    return "; ".join(notice for notice in report["notices"] if "races" in notice)


def checks() -> list[Check]:
    torch = ("client/torch",)
    elsewhere = "tests/cli/test_races.py runs it on the simulator"
    return [
        Check(
            "races/libraries",
            partial(silent, script=("torch_work.py", "cuda", *LIBRARIES)),
            torch,
            "NVIDIA's libraries beneath it cannot start on the simulator",
        ),
        Check("races/racy", racy, torch, elsewhere),
        *(
            Check(f"races/{mode}", partial(silent, script=(SCRIPT, mode)), torch, elsewhere)
            for mode in ("compiled", "fixed", "legal")
        ),
    ]
