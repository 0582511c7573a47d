"""Running out of memory. No check fills the GPU, so none takes memory from another."""

from __future__ import annotations

from functools import partial

from child import Child
from needs import RUNTIMES
from outcome import expect
from trial import SMALL_LOG, Check, Trial
from verdict import Culprit

LIVES = "the context lives: 42\n"
OUTPUTS = {
    "named": "caught at the allocation, of its size; last error 0\n",
    "ignored-caught": "went on\ncaught at the launch; last error 0\n",
    "ignored": "last error 2\nlaunch gave 2\n",
}


def failures(trial: Trial, run: Child) -> list[dict]:
    findings = trial.report(run)["findings"]
    expect(all(finding["kind"] != "fault" for finding in findings), "the report finds a fault")
    found = [finding for finding in findings if finding["kind"] == "oom"]
    expect(found, "the report finds no failed allocation")
    return found


def expect_failure_at(trial: Trial, run: Child, culprit: Culprit) -> dict:
    found = [finding for finding in failures(trial, run) if culprit.is_at(finding["site"])]
    expect(found, f"the report finds no failure at {culprit.place}")
    return found[0]


def unhandled(trial: Trial, scene: str, runtime: str) -> str:
    size, settings = trial.machine.failing_request()
    command = [trial.program("out_of_memory", runtime), scene, size]
    run = trial.guarded("run", command, settings | SMALL_LOG)
    expect(run.stdout == OUTPUTS[scene] + LIVES, f"it printed {run.stdout!r}: {run.last_words}")
    run.expect_status(0)
    return expect_failure_at(trial, run, Culprit("out_of_memory.cu", scene))["outcome"]


def handled(trial: Trial, runtime: str) -> None:
    size, settings = trial.machine.failing_request()
    command = [trial.program("out_of_memory", runtime), "handled", size]
    if settings:
        # Only gpuguard can fail a request here, so the nearest to bare is one that never acts.
        bare = trial.guarded("bare", command, settings | SMALL_LOG | {"GPUGUARD_OOM": "return"})
    else:
        bare = trial.bare("bare", command)
    expect("saw the code" in bare.expect_status(0).stdout, "the request did not fail")
    run = trial.guarded("run", command, settings | SMALL_LOG).expect_status(0)
    expect(run.stdout == bare.stdout, f"it printed {run.stdout!r}, and bare {bare.stdout!r}")


def keeps_its_own_error(trial: Trial, command: list, settings: dict) -> Child:
    run = trial.guarded("run", command, settings).expect_status(0)
    expect(run.stdout.startswith("out of memory\n"), f"it printed {run.stdout[:300]!r}")
    return run


def torch_at_once(trial: Trial) -> str:
    size, settings = trial.machine.failing_request()
    run = keeps_its_own_error(trial, trial.script("torch_memory.py", size), settings)
    return expect_failure_at(trial, run, Culprit("torch_memory.py", "at-once"))["outcome"]


def torch_leaks(trial: Trial) -> str:
    command, leak = trial.script("torch_memory.py", "leaks"), Culprit("torch_memory.py", "leaks")
    run = keeps_its_own_error(trial, command, {"GPUGUARD_FAIL_ALLOC": "budget:512M"})
    site = expect_failure_at(trial, run, leak)["holders"][0]["site"]
    expect(leak.is_at(site), f"the largest holder is given as {site['summary']}")
    return f"held by {site['summary']}"


def torch_limit(trial: Trial) -> str:
    run = trial.guarded("run", trial.script("torch_limit.py"), {}).expect_status(1)
    leak = Culprit("torch_limit.py", "leaks")
    finding = expect_failure_at(trial, run, leak)
    expect(finding["tensors"], "the tensors were not followed")
    ours = [str(finding["tensors"][key]) for key in ("bytes", "reserved_bytes", "fragmented_bytes")]
    expect(ours == run.stdout.split(), f"PyTorch has {run.stdout!r}, and the report {ours}")
    holder = finding["holders"][0]
    expect(leak.is_at(holder["site"]), f"the largest holder is {holder['site']['summary']}")
    expect(holder["growing"], "the leak is not marked as growing")
    return f"{holder['blocks']} tensors from {holder['site']['summary']}"


def jax_at_once(trial: Trial) -> str:
    size, settings = trial.machine.failing_request()
    run = keeps_its_own_error(trial, trial.script("jax_work.py", "cuda", size), settings)
    largest = max(failures(trial, run), key=lambda finding: finding["bytes"])
    expect(largest["bytes"] >= size, f"the report has {largest['bytes']} bytes, not {size}")
    return f"at {largest['site']['summary']}"


def checks() -> list[Check]:
    built, torch = ("build/out_of_memory",), ("client/torch",)
    return [
        Check("oom/jax", jax_at_once, ("client/jax",), "JAX cannot start on the simulator"),
        Check("oom/torch", torch_at_once, torch),
        Check("oom/torch-leaks", torch_leaks, torch),
        Check("oom/torch-limit", torch_limit, torch),
        *(
            Check(f"oom/{scene}/{runtime}", partial(unhandled, scene=scene, runtime=runtime), built)
            for scene in OUTPUTS
            for runtime in RUNTIMES
        ),
        *(Check(f"oom/handled/{r}", partial(handled, runtime=r), built) for r in RUNTIMES),
    ]
