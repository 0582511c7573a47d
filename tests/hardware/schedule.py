"""Runs checks in phases, so that those which could disturb each other never meet on the GPU."""

from __future__ import annotations

import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from archive import compress_logs
from machine import Machine
from outcome import FAILED, HARDWARE_ONLY, MEASURED, NOT_RUN, PASSED, SKIPPED, Result, Stop
from trial import Check, Trial


@dataclass
class Phase:
    checks: list[Check]
    # The share of the time limit by which it ends, so that a hang leaves time for later phases.
    ends_by: float
    alone: bool = False


class Schedule:
    def __init__(self, machine: Machine, folder: Path, jobs: int, show: Callable[[Result], None]):
        self.machine, self.folder, self.show = machine, folder, show
        self.jobs = 1 if machine.one_at_a_time else jobs
        self.results: dict[str, Result] = {}

    def run(self, phases: list[Phase], start: float, limit: float) -> list[Result]:
        for phase in phases:
            self._run_phase(phase, start + phase.ends_by * limit)
        return [self.results[check.name] for phase in phases for check in phase.checks]

    def _run_phase(self, phase: Phase, deadline: float) -> None:
        jobs = 1 if phase.alone else self.jobs
        slots = threading.Semaphore(jobs)

        def attempt(check: Check) -> None:
            trial = Trial(self.machine, self.folder / check.name, deadline, slots)
            self.results[check.name] = result = self._attempt(check, trial)
            compress_logs(trial.folder)
            self.show(result)

        with ThreadPoolExecutor(jobs) as pool:
            list(pool.map(attempt, phase.checks))

    def _attempt(self, check: Check, trial: Trial) -> Result:
        result, start = Result(check.name), time.monotonic()
        try:
            if check.hardware_only and self.machine.simulated:
                raise Stop(HARDWARE_ONLY, check.hardware_only)
            for need in map(self.results.get, check.needs):
                if need.outcome == SKIPPED:
                    raise Stop(SKIPPED, need.detail)
                if need.outcome != PASSED:
                    raise Stop(NOT_RUN, f"{need.name} did not pass")
            result.detail = check.body(trial) or ""
            result.outcome = MEASURED if trial.figures else PASSED
        except Stop as stop:
            result.outcome, result.detail = stop.outcome, str(stop)
        except Exception:
            # A surprise in one check must not cost the others their time on the GPU.
            result.outcome, result.detail = FAILED, traceback.format_exc()
        result.figures, result.seconds = trial.figures, round(time.monotonic() - start, 2)
        return result
