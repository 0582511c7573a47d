"""A check, and what its body is given to run programs with."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from child import Child
from machine import PROGRAMS, Machine
from outcome import expect

MODES = {
    "default": {},
    "markers": {"GPUGUARD_MARKERS": 1},
    "graph-markers": {"GPUGUARD_GRAPH_MARKERS": 1},
    "sync": {"GPUGUARD_SYNC": 1},
}
# With these, correct work must give the same bits, and its cost is measured.
EVERY_MODE = MODES | {"coredump": {"GPUGUARD_COREDUMP": 1}}
# For the CUDA programs, which make few calls. There are many of them to keep.
SMALL_LOG = {"GPUGUARD_LOG_SIZE": "1M"}


@dataclass
class Check:
    name: str
    # Returns a detail to show, or raises a Stop.
    body: Callable[[Trial], str | None]
    # The names of the checks that must have passed, such as "client/torch" or "build/faults".
    needs: tuple[str, ...] = ()
    # Why the simulator cannot run it, if it cannot.
    hardware_only: str = ""


class Trial:
    def __init__(self, machine: Machine, folder: Path, deadline: float, slots: threading.Semaphore):
        self.machine, self.folder, self.deadline, self.slots = machine, folder, deadline, slots
        # A check that fills this in counts as measured.
        self.figures: dict = {}

    def program(self, name: str, runtime: str) -> Path:
        return self.machine.scratch / f"{name}-{runtime}"

    def script(self, name: str, *arguments: object) -> list:
        return [self.machine.python, PROGRAMS / name, *arguments]

    def under_gpuguard(self, command: list) -> list:
        return [self.machine.command, "run", "--dir", "logs", "--", *command]

    def start(self, name: str, command: list, settings: dict, talks: bool = False) -> Child:
        variables = self.machine.variables | settings
        return Child(command, self.folder / name, variables, self.deadline, talks)

    def bare(self, name: str, command: list, settings: dict | None = None) -> Child:
        with self.slots:
            return self.start(name, command, settings or {}).wait()

    def guarded(self, name: str, command: list, settings: dict) -> Child:
        return self.bare(name, self.under_gpuguard(command), settings)

    def together(self, *runs: Callable[[], Child]) -> list[Child]:
        with ThreadPoolExecutor(len(runs)) as pool:
            return list(pool.map(lambda run: run(), runs))

    def _read(self, run: Child, subcommand: str, *flags: str) -> str:
        # With no slot, since a check that has come so far should not queue behind the rest.
        command = [self.machine.command, subcommand, "--json", *flags, run.folder / "logs"]
        child = self.start(f"{run.folder.name}/{subcommand}", command, {}).wait()
        expect(child.status in (0, 1), f"gpuguard {subcommand} failed: {child.last_words}")
        return child.stdout

    def report(self, run: Child) -> dict:
        """Of the process that made the most calls: a compiler's helper may have made a few."""
        processes = json.loads(self._read(run, "report"))["processes"]
        expect(processes, f"{run.folder.name} left no log")
        return max(processes, key=lambda process: process["calls"])

    def events(self, run: Child, kinds: str) -> list[dict]:
        lines = self._read(run, "events", "--kind", kinds).splitlines()
        # It is large, and the log has it all.
        (run.folder / "events/stdout").unlink()
        return [json.loads(line) for line in lines]
