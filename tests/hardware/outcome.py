"""How a check can end."""

from __future__ import annotations

from dataclasses import dataclass, field

PASSED = "passed"
MEASURED = "measured"
FAILED = "failed"
SKIPPED = "skipped"  # This machine lacks a client or a compiler.
HARDWARE_ONLY = "hardware-only"  # The simulator cannot run it.
NOT_RUN = "not-run"  # Something kept it from an answer.
OUTCOMES = (PASSED, MEASURED, FAILED, NOT_RUN, SKIPPED, HARDWARE_ONLY)


class Stop(Exception):
    """Ends a check."""

    def __init__(self, outcome: str, reason: str):
        super().__init__(reason)
        self.outcome = outcome


def expect(condition: object, complaint: str) -> None:
    if not condition:
        raise Stop(FAILED, complaint)


@dataclass
class Result:
    name: str
    outcome: str = PASSED
    detail: str = ""
    seconds: float = 0
    figures: dict = field(default_factory=dict)
