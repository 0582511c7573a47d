"""What the GPU itself says of a fault, with no setting of ours."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from needs import RUNTIMES
from outcome import NOT_RUN, SKIPPED, Stop, expect
from trial import EVERY_MODE, MODES, SMALL_LOG, Check, Trial
from verdict import Culprit, judge_suspects, only_finding

# What cuDriverGetVersion gives on the branches whose kernels gpuguard can locate.
KNOWN_DRIVERS = (13000,)
SWALLOWING_DUMP = {
    "CUDA_ENABLE_COREDUMP_ON_EXCEPTION": 1,
    "CUDA_COREDUMP_FILE": "/dev/null",
    "CUDA_COREDUMP_GENERATION_FLAGS": "skip_nonrelocated_elf_images,skip_global_memory,"
    "skip_shared_memory,skip_local_memory,skip_constbank_memory,skip_abort",
}


@dataclass
class Due:
    scene: str
    exception: str | None
    locates_kernel: bool = False
    access: str = ""
    advice: str = ""
    hardware_only: str = ""

    @property
    def culprit(self) -> Culprit:
        if self.scene == "graph-alignment":
            return Culprit("faults.cu", "graph", "misaligned_node")
        return Culprit("faults.cu", "queue", f"bad_{self.scene}")


NO_LOCAL = "a twin's shared and local memory are the host's"
DUE = [
    Due("read", "illegal-address", access="read"),
    Due("write", "illegal-address", access="write"),
    Due("alignment", "misaligned-address", True),
    Due("graph-alignment", "misaligned-address", True),
    Due("shared", "shared-out-of-range", True, advice="128 B of static", hardware_only=NO_LOCAL),
    Due("stack", "stack-overflow", True, advice="stack had 1 KiB", hardware_only=NO_LOCAL),
    Due("assert", "assert"),
    Due("trap", None),
]


def fault_of(trial: Trial, due: Due, runtime: str, settings: dict) -> tuple[dict, str]:
    if trial.machine.gpu["mps"]:
        raise Stop(SKIPPED, "under MPS the report could be another client's")
    run = trial.guarded("run", [trial.program("faults", runtime), due.scene], settings | SMALL_LOG)
    if run.status == 0 or "ran well" not in run.stdout:
        raise Stop(NOT_RUN, f"there was no fault where it was due: {run.last_words}")
    return only_finding(trial.report(run), "fault"), run.stderr


def by_default(trial: Trial, due: Due, runtime: str) -> str:
    finding, stderr = fault_of(trial, due, runtime, {})
    detail = judge_suspects(finding, due.culprit)
    expect(finding["exception"] == due.exception, f"the exception is {finding['exception']}")
    if due.access:
        access = (finding["address"] or {}).get("access")
        expect(access == due.access, f"the access is {access}")
    if due.exception == "assert":
        expect(stderr.count("Assertion `bad == 0` failed.\n") == 1, "the driver's line has changed")
        expect(finding["kernel_certain"], f"no kernel is named by {finding['kernel_site']}")
    if due.locates_kernel and trial.machine.gpu["cuda"] in KNOWN_DRIVERS:
        expect(finding["kernel_certain"], f"the instruction is in no known kernel: {detail}")
        expect(due.advice in finding["advice"][0], f"the advice is: {finding['advice'][0]}")
    return f"{due.exception}: {detail}"


def swallowed(trial: Trial, due: Due, mode: str) -> str:
    finding, _ = fault_of(trial, due, "static", MODES[mode] | SWALLOWING_DUMP)
    expect(not finding["certain"], "certain, though waits can succeed behind the fault")
    return judge_suspects(finding, due.culprit)


def dumped(trial: Trial, due: Due, runtime: str) -> str:
    finding, stderr = fault_of(trial, due, runtime, EVERY_MODE["coredump"])
    expect(finding["dump"], f"no dump was written: {stderr[-300:]}")
    expect(finding["aborts"], "a call returned the error before the driver aborted")
    expect(stderr.count("Core dump: ") == 1, "the verdict was not printed once")
    detail = judge_suspects(finding, due.culprit)
    expect(finding["kernel_certain"] or due.exception is None, f"no kernel is named: {detail}")
    return f"{finding['exception']} at {(finding['kernel_site'] or {}).get('line')}: {detail}"


def checks() -> list[Check]:
    needs = ("build/faults",)
    return (
        [
            Check(
                f"report/{due.scene}/{runtime}",
                partial(by_default, due=due, runtime=runtime),
                needs,
                due.hardware_only,
            )
            for due in DUE
            for runtime in RUNTIMES
        ]
        + [
            Check(f"swallowed/{due.scene}/{mode}", partial(swallowed, due=due, mode=mode), needs)
            for due in DUE
            if due.scene in ("write", "graph-alignment", "assert", "trap")
            for mode in ("default", "markers", "sync")
        ]
        + [
            Check(
                f"coredump/{due.scene}/{runtime}",
                partial(dumped, due=due, runtime=runtime),
                needs,
                due.hardware_only,
            )
            for due in DUE
            for runtime in RUNTIMES
        ]
    )
