"""gpuguard selftest, which has the GPU to itself."""

from __future__ import annotations

import json
from collections import Counter

from outcome import FAILED, NOT_RUN, Stop, expect
from trial import Check, Trial


def selftest(trial: Trial) -> str:
    command = [trial.machine.command, "selftest", "--vendor", "cuda", "--yes", "--json"]
    # A failed check's logs stay in the temporary folder.
    run = trial.bare("run", [*command, "--timeout", "20s"], {"TMPDIR": trial.folder / "run"})
    expect(run.stdout, f"it ended with status {run.status}: {run.last_words}")
    checks = [check for gpu in json.loads(run.stdout)["gpus"] for check in gpu["checks"]]
    lines = [", ".join(f"{n} {r}" for r, n in Counter(c["result"] for c in checks).items())]
    lines += [
        f"{check['result']} {check['name']}: {check['detail']}"
        for check in checks
        if check["result"] != "passed"
    ]
    if run.status != 0:
        raise Stop(NOT_RUN if run.status == 2 else FAILED, "\n".join(lines))
    return "\n".join(lines)


def checks() -> list[Check]:
    return [Check("selftest", selftest)]
