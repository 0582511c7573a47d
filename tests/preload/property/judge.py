"""Holds gpuguard's report against the simulator's truth."""

from __future__ import annotations

import re
import signal
from dataclasses import dataclass

VERDICTS = {"fault", "unfinished"}
IN_STREAMS = {"launch", "early-launch", "event-launch", "copy", "set"}
VERBS = IN_STREAMS | {"node", "edit", "edit-exec", "device-graph"}
# With these in a program, any fault may come from work that gpuguard cannot see.
BLIND_SPOTS = {"SIMGPU_MPS=1": "MPS", "nest-launches": "dynamic parallelism"}


@dataclass(frozen=True)
class Work:
    """What gpuguard folds into one suspect is equal here."""

    kind: str  # A kernel's name, "copy" or "set".
    site: int
    stream: str | None  # None in a graph.


@dataclass
class Outcome:
    problem: str | None = None
    culprit: Work | None = None
    suspects: int = 0
    certain: bool = False
    kernel_certain: bool = False
    killed: bool = False
    overflowed: bool = False
    rerun_with: str | None = None


def read_work(program: str) -> dict[int, Work]:
    """All the work of a program, by its size."""
    work: dict[int, Work] = {}
    captured: set[str] = set()
    devices: dict[str, str] = {}
    event = None
    for line in program.splitlines():
        if not re.match(r"t\d @", line):
            continue
        thread, site, verb, *words = line.split()
        stream = "".join(words[:1]).replace("null", "legacy")
        if stream in ("own", "legacy"):
            stream += f" {devices.get(thread, '0')} {thread if stream == 'own' else ''}"
        if verb in ("device", "exit"):
            devices[thread] = stream or "0"
        elif verb == "capture" or (verb == "wait" and words[1] == event):
            captured.add(stream)
        elif verb == "record" and stream in captured:
            event = words[1]
        elif verb == "end-capture":
            captured, event = set(), None
        elif verb in VERBS and words[-1].isdigit():
            kind = verb if verb in ("copy", "set") else words[-2]
            direct = verb in IN_STREAMS and stream not in captured
            work[int(words[-1])] = Work(kind, int(site[1:]), stream if direct else None)
    return work


def site_of(suspect: dict) -> int | None:
    for frame in suspect["site"]["native"]:
        if found := re.search(r"AtSite<(\d)>", frame["function"] or ""):
            return int(found[1])
    return None


def stands_for(suspect: dict, size: int, device: int | None, work: dict[int, Work]) -> bool:
    culprit = work[size]
    if culprit.kind in ("copy", "set"):
        # A graph's node does not show its size, nor a folded suspect all of its sizes.
        if culprit.stream is None:
            return suspect["kind"] == culprit.kind
        shown = suspect.get("bytes")
        if suspect["kind"] != culprit.kind:
            return False
    else:
        shown = suspect.get("grid", [None])[0]
        # A thread's first call has no device until it returns.
        if suspect["kernel"].split("(")[0] != culprit.kind or suspect["device"] not in (
            device,
            None,
        ):
            return False
    same = shown == size or (suspect["count"] > 1 and work.get(shown) == culprit)
    return same and site_of(suspect) == culprit.site


def judge(
    program: str, work: dict[int, Work], status: int, truth: str, process: dict | None
) -> Outcome:
    killed = status == -signal.SIGKILL
    dumped = status == -signal.SIGABRT and any(
        finding.get("aborts") for finding in (process or {}).get("findings", [])
    )
    if status != 0 and not killed and not dumped:
        return Outcome(f"the program ended with status {status}")
    told = re.search(r"(?:device=(\d+) grid|bytes)=(\d+)", truth)
    if not told:
        return Outcome("the planted fault did not happen")
    device, size = int(told[1]) if told[1] else None, int(told[2])
    findings = [f for f in (process or {}).get("findings", []) if f["kind"] in VERDICTS]
    # A wait on the faulted GPU's event passes the error on to another GPU that was still working.
    findings = [f for f in findings if f.get("first", True) or f["certain"]]
    if [finding["kind"] for finding in findings] not in [["fault"]] + [["unfinished"]] * killed:
        return Outcome(f"expected one verdict, got {[finding['kind'] for finding in findings]}")

    verdict = findings[0]
    suspects = verdict["suspects"]
    outcome = Outcome(None, work[size], len(suspects), verdict["certain"])
    outcome.kernel_certain = verdict.get("kernel_certain", False)
    outcome.killed = verdict["kind"] == "unfinished"
    outcome.overflowed = any("GPUGUARD_LOG_SIZE" in doubt for doubt in verdict["doubts"])
    outcome.rerun_with = verdict.get("rerun_with")
    named = any(stands_for(suspect, size, device, work) for suspect in suspects)
    if outcome.certain and not (named and len(suspects) == 1):
        outcome.problem = "the verdict is certain, and wrong"
    elif outcome.kernel_certain and suspects[0]["kernel"].split("(")[0] != work[size].kind:
        outcome.problem = "the verdict is certain of the wrong kernel"
    elif not named:
        outcome.problem = "the culprit is not among the suspects"
    elif not outcome.killed:
        due = [doubt for word, doubt in BLIND_SPOTS.items() if word in program]
        if re.search(rf" device-graph .* {size}$", program, re.MULTILINE):
            due.append("device launch")
        for doubt in due:
            if outcome.certain or not any(doubt in text for text in verdict["doubts"]):
                outcome.problem = f"the verdict does not doubt itself for {doubt}"
    return outcome
