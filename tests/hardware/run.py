"""The hardware suite; see docs/reference/hardware.md. It provokes faults on GPU 0."""

from __future__ import annotations

import argparse
import contextlib
import fnmatch
import os
import platform
import resource
import shutil
import signal
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import archive
import child
from checks import (
    costs,
    faces,
    faults,
    fences,
    fingerprints,
    healthy,
    layers,
    memory,
    races,
    reports,
    selftest,
    stalls,
)
from machine import HERE, Machine
from needs import CLIENTS, build_program, find_client
from outcome import FAILED, MEASURED, NOT_RUN, PASSED, Result, Stop
from schedule import Phase, Schedule
from trial import Check

BUILD = Path(os.environ.get("BUILD_DIR", HERE.parents[1] / "build"))
DOWNLOADS = Path(os.environ.get("DOWNLOADS_DIR", BUILD))
# With the archive, it stays under five minutes. The simulator's kernels run on the CPU.
GPU_SECONDS, SIMULATOR_SECONDS = 280, 1500


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"needs a whole number above 0, not {text!r}")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/test --gpu", description=__doc__)
    add = parser.add_argument
    add("--wheel", type=Path, metavar="FILE", help="by default the one in build/dist")
    add("--output", type=Path, metavar="FILE", default=BUILD / "hardware.tar.gz", help="archive")
    add("--junit", type=Path, metavar="FILE", help="also write the results as JUnit's XML")
    add("--nvcc", metavar="FILE", help="by default the one on the PATH, or in CUDA_HOME")
    add("--only", action="append", metavar="GLOB", help="these checks alone; may be repeated")
    add("--jobs", type=positive, metavar="N", default=min(16, len(os.sched_getaffinity(0))))
    add("--time-limit", type=positive, metavar="SECONDS", help=f"on a GPU, {GPU_SECONDS}")
    add("--list", action="store_true", help="print the checks' names, and run nothing")
    return parser.parse_args()


def find_wheel() -> Path:
    wheels = sorted((BUILD / "dist").glob("gpuguard-*.whl"))
    if len(wheels) != 1:
        found = f"{BUILD / 'dist'} holds {len(wheels)} wheels"
        raise Stop(NOT_RUN, f"{found}; build one with scripts/wheel, or name it with --wheel")
    return wheels[0]


def find_nvcc(chosen: str | None, simulated: bool) -> str | None:
    # The simulator's static runtime goes with the toolkit that the tests fetch.
    fetched = [DOWNLOADS / "toolkits/cuda13/bin/nvcc"]
    own = ["nvcc", Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin/nvcc")]
    places = [chosen] if chosen else fetched if simulated else own + fetched
    found = next(filter(None, map(shutil.which, map(str, places))), None)
    if chosen and not found:
        raise Stop(NOT_RUN, f"--nvcc names no program: {chosen}")
    return found and os.path.abspath(found)


def choose_phases(patterns: list[str] | None, simulated: bool) -> list[Phase]:
    phases = [
        Phase(selftest.checks(), 0.33),
        Phase([*healthy.checks(simulated), *races.checks()], 0.58),
        Phase(
            [
                *faults.checks(),
                *layers.checks(),
                *reports.checks(),
                *fingerprints.checks(),
                *faces.checks(),
                *fences.checks(),
            ],
            0.76,
        ),
        Phase(memory.checks(), 0.82),
        Phase([*faults.behind_fault_checks(), *stalls.checks()], 0.88, alone=True),
        Phase([*fences.cost_checks(), *costs.checks()], 1, alone=True),
    ]
    names = [check.name for phase in phases for check in phase.checks]
    chosen = set()
    for pattern in patterns or ["*"]:
        if not (matches := fnmatch.filter(names, pattern)):
            raise Stop(NOT_RUN, f"no check matches {pattern!r}; --list shows their names")
        chosen.update(matches)
    for phase in phases:
        phase.checks = [check for check in phase.checks if check.name in chosen]
    return phases


def preparations(phases: list[Phase], simulated: bool, nvcc: str | None) -> list[Check]:
    """They take only the CPU, and so run while the self-test has the GPU."""
    checks = [c for phase in phases for c in phase.checks if not (simulated and c.hardware_only)]
    needs = sorted({need for check in checks for need in check.needs})
    return [
        Check(need, partial(find_client, name=name))
        if name in CLIENTS
        else Check(need, partial(build_program, name=name, nvcc=nvcc))
        for need, name in ((need, need.partition("/")[2]) for need in needs)
    ]


def say(text: str) -> None:
    # A lost terminal must not cost the archive.
    with contextlib.suppress(OSError):
        sys.stdout.write(text + "\n")
        sys.stdout.flush()


def exit_status(results: list[Result]) -> int:
    outcomes = {result.outcome for result in results}
    if FAILED in outcomes:
        return 1
    tried = {r.outcome for r in results if not r.name.startswith(("client/", "build/"))}
    return 2 if NOT_RUN in outcomes or not tried & {PASSED, MEASURED} else 0


def run(options: argparse.Namespace, machine: Machine, start: float) -> int:
    phases = choose_phases(options.only, machine.simulated)
    nvcc = find_nvcc(options.nvcc, machine.simulated)
    phases[0].checks += preparations(phases, machine.simulated, nvcc)
    wheel = options.wheel or find_wheel()
    machine.install(wheel)
    # A place that cannot be written must show now, and not when the GPU's time is spent.
    for file in filter(None, (options.output, options.junit)):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(b"")
    folder = machine.scratch / "results"
    folder.mkdir()

    gpu = machine.gpu
    where = f"{gpu['name']}, CUDA {gpu['cuda'] // 1000}.{gpu['cuda'] % 1000 // 10}"
    say(f"Testing {wheel.name} on {where} ({Path(gpu['driver']).name})")
    limit = options.time_limit or (SIMULATOR_SECONDS if machine.simulated else GPU_SECONDS)
    schedule = Schedule(machine, folder, options.jobs, lambda result: say(archive.row(result)))
    results = schedule.run(phases, start, limit)

    seconds = round(time.monotonic() - start)
    facts = {"wheel": wheel.name, "gpu": gpu, "simulated": machine.simulated, "nvcc": nvcc}
    facts |= {"system": platform.platform(), "python": sys.version, "seconds": seconds}
    archive.write_archive(options.output, folder, facts, results)
    if options.junit:
        archive.write_junit(options.junit, results)
    # Again, since often only the end of the output is seen.
    say("\n".join(["", *(archive.row(r) for r in results if r.outcome in (FAILED, NOT_RUN))]))
    say(f"{archive.summary(results)}, in {seconds} s on {where}")
    if machine.simulated:
        say("That was the simulator. It says nothing of a GPU.")
    say(f"Results, verdicts and logs: {options.output}")
    return exit_status(results)


def main() -> int:
    options, start = parse_options(), time.monotonic()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: child.interrupted.set())
    scratch = Path(tempfile.mkdtemp(prefix="hardware-"))
    try:
        if options.list:
            phases = choose_phases(options.only, simulated=False)
            say("\n".join(check.name for phase in phases for check in phase.checks))
            return 0
        machine = Machine(sys.executable, scratch)
        try:
            return run(options, machine, start)
        finally:
            machine.keeper.end()
    except (Stop, OSError) as error:
        print(f"scripts/test --gpu: {error}", file=sys.stderr)
        return 2
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    sys.exit(main())
