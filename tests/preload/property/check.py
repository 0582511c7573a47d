#!/usr/bin/env python3
"""Runs random programs on the simulated GPU in each of gpuguard's modes, and checks the verdicts.

Exits with 1 if a culprit was not among the suspects, a certain verdict was wrong, or a program
was harmed. docs/reference/accuracy.md has the method.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from judge import Outcome, Work, judge, read_work
from programs import KERNELS, generate

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("BUILD_DIR", ROOT / "build")).resolve()
PRELOAD = os.environ.get("TEST_PRELOAD", str(BUILD / "libgpuguard.so"))
CLI = os.environ.get("TEST_CLI", str(BUILD / "gpuguard"))
RERUN = "rerun_with"
NO_DUMP = "GPUGUARD_COREDUMP=1 under MPS, which arms none"
MODES = {
    "default": "",
    "markers": "GPUGUARD_MARKERS=1",
    "some-markers": "GPUGUARD_MARKERS={}",
    "graph-markers": "GPUGUARD_GRAPH_MARKERS=1",
    "sync": "GPUGUARD_SYNC=1",
    "some-sync": "GPUGUARD_SYNC={}",
    # No setting of ours, and a fault whose instruction the kernel driver tells.
    "located": "SIMGPU_FAULT_KIND=shared",
    "coredump": "GPUGUARD_COREDUMP=1",
}
# A small log is quick to make. No wait is endless here, but the machine may be busy.
COMMON = ["GPUGUARD_LOG_SIZE=512K", "GPUGUARD_SYNC_TIMEOUT=30", "GPUGUARD_VERBOSITY=quiet"]
# For a run whose verdict says that it outgrew the small one.
FULL_LOG = "GPUGUARD_LOG_SIZE=16M"
BATCH = 60
MOST_FAILURES_SHOWN = 3


@dataclass
class Program:
    name: str
    seed: int
    text: str
    work: dict[int, Work] = field(init=False)

    def __post_init__(self) -> None:
        self.work = read_work(self.text)

    @property
    def host(self) -> str:
        return "host_static" if self.seed % 2 else "host"

    def selector(self) -> str:
        dice = random.Random(f"selector {self.seed}")
        items = [f"k{n}" for n in dice.sample(range(KERNELS), dice.randint(1, KERNELS // 2))]
        first = dice.randint(1, len(self.work))
        items += dice.choice([[], ["k1*"], [f"launch:{first}-{first + dice.randrange(10)}"]])
        return ",".join(items)


@dataclass
class Run:
    program: Program
    mode: str
    settings: list[str]
    status: int = 0
    outcome: Outcome = field(default_factory=Outcome)
    details: str = ""


def environment(**added: str) -> dict[str, str]:
    ours = ("GPUGUARD", "SIMGPU_", "LD_PRELOAD")
    return {k: v for k, v in os.environ.items() if not k.startswith(ours)} | added


def execute(runs: list[Run], folders: list[Path]) -> None:
    for host in {run.program.host for run in runs}:
        chosen = [pair for pair in zip(runs, folders) if pair[0].program.host == host]
        requests = ""
        for run, folder in chosen:
            folder.mkdir(mode=0o700)
            (folder / "program").write_text(run.program.text)
            paths = [f"GPUGUARD_DIR={folder}", f"SIMGPU_TRUTH={folder}/truth"]
            words = [f"{folder}/program", f"{folder}/errors", *paths, *COMMON, *run.settings]
            requests += "\t".join(words) + "\n"
        statuses = subprocess.run(
            [ROOT / "scripts/simulate", "--", BUILD / "tests/preload/property" / host, "--serve"],
            input=requests,
            env=environment(LD_PRELOAD=PRELOAD, BUILD_DIR=str(BUILD)),
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        ).stdout.split()
        for (run, _), status in zip(chosen, statuses):
            run.status = int(status)


def describe(run: Run, folder: Path, truth: str) -> str:
    report = subprocess.run([CLI, "report", folder], capture_output=True, text=True, check=False)
    host = BUILD / "tests/preload/property" / run.program.host
    command = [*run.settings, f"LD_PRELOAD={PRELOAD}", "scripts/simulate", "--", str(host), "FILE"]
    return (
        f"FAILED: {run.program.name}, mode {run.mode}: {run.outcome.problem}\n"
        f"The simulator's truth: {truth.strip()}\n{(folder / 'errors').read_text()}{report.stdout}"
        f"To repeat it, save the program as FILE and run: env {shlex.join(command)}\n"
        f"{run.program.text}"
    )


def perform(runs: list[Run]) -> None:
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="gpuguard-property-", dir=memory) as scratch:
        folders = [Path(scratch, str(number)) for number in range(len(runs))]
        execute(runs, folders)
        report = subprocess.run(
            [CLI, "report", "--json", *folders], stdout=subprocess.PIPE, check=False
        ).stdout
        processes = {
            Path(p["log"]).parent: p for p in json.loads(report or "{}").get("processes", [])
        }
        for run, folder in zip(runs, folders):
            truth = (folder / "truth").read_text() if (folder / "truth").exists() else ""
            program = run.program
            run.outcome = judge(
                program.text, program.work, run.status, truth, processes.get(folder)
            )
            run.details = describe(run, folder, truth) if run.outcome.problem else ""
    again = [run for run in runs if run.outcome.overflowed and FULL_LOG not in run.settings]
    for run in again:
        run.settings.append(FULL_LOG)
    if again:
        perform(again)


def check(cases: list[tuple[int, Path | None]], modes: list[str]) -> list[tuple[str, Outcome, str]]:
    programs = [
        Program(str(file), seed, file.read_text())
        if file
        else Program(f"seed {seed}", seed, generate(seed))
        for seed, file in cases
    ]
    runs = [
        Run(program, mode, MODES[mode].format(program.selector()).split())
        for program in programs
        for mode in modes
    ]
    perform(runs)
    # A second run has other timing.
    reruns = [
        Run(
            run.program, RERUN, [*run.outcome.rerun_with.split(), f"SIMGPU_SEED={run.program.seed}"]
        )
        for run in runs
        if run.mode == "default" and run.outcome.rerun_with
    ]
    if reruns:
        perform(reruns)
    for run in runs:
        if run.mode == "coredump" and "SIMGPU_MPS=1" in run.program.text:
            run.mode = NO_DUMP
    return [(run.mode, run.outcome, run.details) for run in runs + reruns]


def print_table(outcomes: dict[str, list[Outcome]]) -> None:
    def exact(verdicts: list[Outcome], claim: str = "certain") -> str:
        return f"{statistics.mean(getattr(v, claim) for v in verdicts):.1%}" if verdicts else "-"

    print(
        "| Mode | Runs | Wrong | Exact | Outside graphs | In graphs | Median suspects | 95% "
        "| Kernel exact |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    for mode, all_runs in outcomes.items():
        right = [outcome for outcome in all_runs if not outcome.problem]
        kernels = [o for o in right if not o.killed and o.culprit.kind not in ("copy", "set")]
        counts = sorted(outcome.suspects for outcome in right) or [0]
        cells = [
            f"`{MODES.get(mode, mode).format('SELECTOR')}`" if mode != "default" else mode,
            len(all_runs),
            len(all_runs) - len(right),
            exact(kernels),
            exact([outcome for outcome in kernels if outcome.culprit.stream]),
            exact([outcome for outcome in kernels if not outcome.culprit.stream]),
            statistics.median_high(counts),
            counts[len(counts) * 95 // 100],
            exact(kernels, "kernel_certain"),
        ]
        print("|", " | ".join(map(str, cells)), "|")


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="programs to run instead")
    parser.add_argument("--count", type=positive, default=100, help="programs (default: 100)")
    parser.add_argument("--seed", type=positive, default=1, help="the first seed (default: 1)")
    parser.add_argument("--mode", action="append", choices=MODES, help="default: all")
    parser.add_argument("--jobs", type=positive, default=os.cpu_count(), help="default: the cores")
    parser.add_argument("--print", action="store_true", help="print the seed's program, and stop")
    options = parser.parse_args()
    if options.print:
        print(generate(options.seed), end="")
        return 0
    for needed in [*options.files, BUILD / "tests/preload/property/host_static"]:
        if not needed.is_file():
            hint = "" if needed in options.files else "; scripts/test builds it"
            parser.error(f"there is no {needed}{hint}")

    # Odd seeds have the static runtime, so a file gets one of each.
    cases = [(seed, file) for file in options.files for seed in (1, 2)]
    cases = cases or [(options.seed + i, None) for i in range(options.count)]
    batches = [cases[i : i + BATCH] for i in range(0, len(cases), BATCH)]
    outcomes: dict[str, list[Outcome]] = defaultdict(list)
    failures = 0
    with ProcessPoolExecutor(options.jobs) as pool:
        for results in pool.map(check, batches, [options.mode or list(MODES)] * len(batches)):
            for mode, outcome, details in results:
                outcomes[mode].append(outcome)
                if outcome.problem:
                    failures += 1
                    shown = failures <= MOST_FAILURES_SHOWN
                    print(details if shown else details.splitlines()[0], flush=True)
    print_table(outcomes)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
