"""Run by scripts/bench. Each figure is the median of ratios, one from each round."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import struct
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import median, quantiles
from typing import Any

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ["BUILD_DIR"])
BENCH = BUILD / "tests/bench"
CLIENT = str(Path(os.environ["DOWNLOADS_DIR"]) / "clients/bin/python")
SIMULATE = [str(HERE.parents[1] / "scripts/simulate"), "--instant"]
GUARDED = {"LD_PRELOAD": str(BUILD / "libgpuguard.so")}
VARIANTS = {
    "bare": {},
    "bare again": {},
    "guarded": GUARDED,
    "off": GUARDED | {"GPUGUARD": "0"},
    "sync": GUARDED | {"GPUGUARD_SYNC": "1"},
    "markers": GUARDED | {"GPUGUARD_MARKERS": "1"},
    "fence": GUARDED | {"GPUGUARD_CHECK": "fence"},
    "races": GUARDED | {"GPUGUARD_CHECK": "races"},
    "stream sanitizer": {"TORCH_CUDA_SANITIZER": "1"},
    "memory history": {"BENCH_MEMORY_HISTORY": "1"},
    "anomaly mode": {"BENCH_ANOMALY_MODE": "1"},
    "double log": GUARDED | {"GPUGUARD_LOG_SIZE": "32M"},
    "large log": GUARDED | {"GPUGUARD_LOG_SIZE": "160M"},
    **{name: {"LD_PRELOAD": f"{BENCH}/lib{name}.so"} for name in ("forward", "floor", "backtrace")},
}


def environment(variant: str, logs: str) -> dict[str, str]:
    ours = ("GPUGUARD", "LD_PRELOAD", "PYTHONDONTWRITEBYTECODE")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    places = {"GPUGUARD_DIR": logs, "PYTHONPYCACHEPREFIX": str(BUILD / "pycache")}
    return kept | places | VARIANTS[variant]


def in_turn(variants: Sequence[str], turn: int) -> Sequence[str]:
    """Each has every place in turn. Going to and fro would give those at the ends warm caches."""
    first = turn % len(variants)
    return [*variants[first:], *variants[:first]]


def show(what: str, values: Iterable[float], goal: float | None = None, unit: str = "") -> None:
    numbers = list(values)
    middle = median(numbers)
    low, _, high = quantiles(numbers, method="inclusive") if len(numbers) > 1 else [middle] * 3
    line = f"{what:<58}{middle:10.3f} {unit:<4}({low:.3f} to {high:.3f})"
    if goal is not None:
        line = f"{line:<95} goal {goal:g}: {'met' if middle <= goal else 'MISSED'}"
    print(line, flush=True)


def ratios(above: Sequence[float], below: Sequence[float]) -> list[float]:
    return [a / b for a, b in zip(above, below)]


def less(values: Sequence[float], bare: Sequence[float]) -> list[float]:
    return [a - b for a, b in zip(values, bare)]


def newest_launch(logs: str, kind: str = "launch") -> Any:
    """Shows that the work that was timed was also recorded."""
    command = [str(BUILD / "gpuguard"), "events", "--json", "--last", "50", logs]
    newest = map(json.loads, subprocess.check_output(command).splitlines())
    return [event for event in newest if event["kind"] == kind][-1]


def run_calls(variant: str, names: str, *options: str) -> list[Any]:
    command = [str(BENCH / "calls"), f"--benchmark_filter=^({names})(/|$)", *options]
    command += ["--benchmark_format=json", "--benchmark_min_time=0.05"]
    with tempfile.TemporaryDirectory() as logs:
        output = subprocess.check_output(command, env=environment(variant, logs))
        if variant == "guarded" and names == "Launch":
            depth = sum(not frame["inlined"] for frame in newest_launch(logs)["site"]["native"])
            if depth != 32:
                sys.exit(f"the launch was recorded {depth} frames deep, not 32")
    return [run for run in json.loads(output)["benchmarks"] if run["run_type"] == "iteration"]


def calls(rounds: int) -> None:
    plan = {
        "Launch": ["bare", "guarded", "backtrace", "floor", "forward", "off"],
        "LaunchAndNeverWait": ["bare", "guarded"],
        "LaunchFromManySites": ["bare", "guarded"],
        "LaunchFromTwoThreads": ["bare", "guarded", "floor"],
        "FreeAndAllocate": ["bare", "guarded"],
        "GetLastError": ["guarded", "forward", "off"],
    }
    ns: dict[tuple[str, str], list[float]] = defaultdict(list)
    for turn in range(rounds):
        for name, variants in plan.items():
            for variant in in_turn(variants, turn):
                (run,) = run_calls(variant, name)
                # With threads, each one's own wait for a call to return, asleep or not.
                cost = run["cpu_time"] if run["threads"] == 1 else run["real_time"] * run["threads"]
                ns[name, variant].append(cost)

    def added(name: str, variant: str = "guarded") -> list[float]:
        return less(ns[name, variant], ns[name, "bare"])

    launch, unwind = added("Launch"), added("Launch", "backtrace")
    show("Added to a launch 32 frames deep", launch, unit="ns")
    show("  by one unw_backtrace", unwind, unit="ns")
    show("  by the floor: a timestamp and a ring write", added("Launch", "floor"), unit="ns")
    show("  over unw_backtrace", ratios(launch, unwind), 0.25)
    show("  over the floor", ratios(launch, added("Launch", "floor")))
    show("From 10,000 sites, over one", ratios(added("LaunchFromManySites"), launch), 1.5)
    show("With no sync ever, over that", ratios(added("LaunchAndNeverWait"), launch))
    both = added("LaunchFromTwoThreads")
    show("From 2 threads, over one: each thread's wait", ratios(both, launch), 1.3)
    show("  the process's time for each call", ratios([cost / 2 for cost in both], launch))
    show("  the floor's wait", added("LaunchFromTwoThreads", "floor"), unit="ns")

    runs = run_calls("guarded", "Launch|LaunchAfterManyCalls", f"--benchmark_repetitions={rounds}")
    young, old = runs[:rounds], runs[rounds:]
    costs = [[run["cpu_time"] for run in age] for age in (old, young)]
    show("After 100 million calls, over before", ratios(*costs), 1.5)
    show("  memory gained", [old[-1]["memory_kib"] - young[-1]["memory_kib"]], unit="KiB")

    each = [pair / 2 for pair in added("FreeAndAllocate")]
    show("An allocation or free among 100,000, over unw_backtrace", ratios(each, unwind), 1)
    for what, name, variant in (
        ("A launch with GPUGUARD=0", "Launch", "off"),
        ("cudaGetLastError with GPUGUARD=0", "GetLastError", "off"),
        ("A successful cudaGetLastError", "GetLastError", "guarded"),
    ):
        show(f"{what}, over forwarding", ratios(ns[name, variant], ns[name, "forward"]), 2)
    for variant in ("guarded", "sync", "markers"):
        show(f"Driver calls a launch, {variant}", [run_calls(variant, "Launch")[0]["driver_calls"]])


def run_host(
    command: list[str], variants: Sequence[str], rounds: int
) -> dict[tuple[str, str], list[float]]:
    """The figures that a host program prints, by their name and the variant."""
    figures: dict[tuple[str, str], list[float]] = defaultdict(list)
    for turn in range(rounds):
        for variant in in_turn(variants, turn):
            with tempfile.TemporaryDirectory() as logs:
                output = subprocess.check_output(command, env=environment(variant, logs), text=True)
                if variant == "guarded":
                    newest_launch(logs)
            for name, value in map(str.split, output.splitlines()):
                figures[name, variant].append(float(value))
    return figures


def requests(rounds: int) -> None:
    us = run_host([str(BENCH / "requests")], ["guarded"], rounds)
    first, later = us["first", "guarded"], us["later", "guarded"]
    show("A request with its own stream and a host callback", first, unit="us")
    show("  after 20,000 destroyed streams, over the first ones", ratios(later, first), 1.5)


def priorities(rounds: int) -> None:
    us = run_host([str(BENCH / "priorities")], ["guarded"], rounds)
    kind = "real-time" if all(us["real_time", "guarded"]) else "normal"
    worst, alone = us["beside_launchers", "guarded"], us["beside_spinners", "guarded"]
    show(f"A {kind} thread's worst launch beside niced launchers", worst, unit="us")
    show("  over that beside threads that only spin", ratios(worst, alone))


def fence(rounds: int) -> None:
    """On the simulator, whose mappings are the host's. The hardware suite has a driver's costs."""
    command = [*SIMULATE, "--", str(BUILD / "tests/preload/scenarios/fenced_cuda"), "churn"]
    us = run_host(command, ["bare", "fence"], rounds)
    for block in ("aligned", "with-slack"):
        added = less(us[block, "fence"], us[block, "bare"])
        show(f"Added by a fence to an allocation and free, {block}", added, unit="us")


def churn(rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        plugins = [f"{folder}/lib{number}.so" for number in range(2001)]
        for plugin in plugins:
            shutil.copy(BENCH / "libplugin.so", plugin)
        command = [str(BENCH / "churn"), *plugins]
        us = run_host(command, ["bare", "guarded"], rounds)
    threads = us["thread", "guarded"], us["thread", "bare"]
    show("Added to a thread that lives for one launch", less(*threads), 25, "us")
    show("  its life, over bare", ratios(*threads))
    for call, goal in (("dlopen", 100), ("dlclose", 150)):
        launch = us[f"after_{call}", "guarded"]
        show(f"A launch after {call}, with 2,000 libraries", launch, goal, "us")
        guarded, bare = (
            [a + b for a, b in zip(us[call, variant], us[f"after_{call}", variant])]
            for variant in ("guarded", "bare")
        )
        show(f"  with the {call} itself, over bare", ratios(guarded, bare))


def seconds(command: list[str], variables: dict[str, str], status: int = 0) -> float:
    quiet = [(os.POSIX_SPAWN_OPEN, output, os.devnull, os.O_WRONLY, 0) for output in (1, 2)]
    start = time.perf_counter()
    _, ending = os.waitpid(os.posix_spawn(command[0], command, variables, file_actions=quiet), 0)
    elapsed = time.perf_counter() - start
    if os.waitstatus_to_exitcode(ending) != status:
        sys.exit(f"{' '.join(command)} ended with {os.waitstatus_to_exitcode(ending)}")
    return elapsed


def peak_kib(command: list[str], variables: dict[str, str]) -> int:
    """By GNU time, since a process that Python starts inherits its peak."""
    timed = ["/usr/bin/time", "-f", "%M", *command]
    result = subprocess.run(timed, env=variables, capture_output=True, text=True, check=False)
    return int(result.stderr.split()[-1])


def time_in_turns(command: list[str], variants: list[str], rounds: int) -> dict[str, list[float]]:
    times: dict[str, list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as logs:
        variables = {variant: environment(variant, logs) for variant in variants}
        for turn in range(rounds + 1):
            for variant in in_turn(variants, turn):
                times[variant].append(seconds(command, variables[variant]))
    return {variant: values[1:] for variant, values in times.items()}


def start(rounds: int) -> None:
    times = time_in_turns(["/bin/true"], ["bare", "guarded", "forward"], 100 * rounds)
    show("Starting /bin/true", [value * 1e6 for value in times["bare"]], unit="us")
    show("  guarded, over bare", ratios(times["guarded"], times["bare"]), 1.35)
    show("  with the forwarding preload, over bare", ratios(times["forward"], times["bare"]))


def enable(rounds: int) -> None:
    code = (
        "import time, torch, gpuguard; start = time.perf_counter(); assert gpuguard.enable();"
        "print(time.perf_counter() - start)"
    )
    with tempfile.TemporaryDirectory() as logs:
        variables = environment("bare", logs) | {"PYTHONPATH": str(HERE.parents[1] / "src/python")}
        command = [*SIMULATE, "--", CLIENT, "-c", code]
        times = [float(subprocess.check_output(command, env=variables)) for _ in range(rounds)]
    show("gpuguard.enable() after import torch", [value * 1e3 for value in times], unit="ms")


def time_on_full_logs(words: list[str], status: int, rounds: int) -> list[list[float]]:
    """The times of a subcommand on a log of the default size, and on one of 160 MiB."""
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        for variant, logs in (("guarded", small), ("large log", large)):
            command = [str(BENCH / "calls"), "--benchmark_filter=FillTheLog"]
            subprocess.run(command, env=environment(variant, logs), check=True, capture_output=True)
        command = [str(BUILD / "gpuguard"), *words]
        times: dict[str, list[float]] = {small: [], large: []}
        for _ in range(rounds):
            for logs, values in times.items():
                values.append(seconds(command, environment("bare", logs), status))
    return list(times.values())


def report(rounds: int) -> None:
    small, large = time_on_full_logs(["report"], 1, rounds)
    show("gpuguard report on a full log", small, 1, "s")
    show("  on one ten times the size, over that", ratios(large, small), 10)


def events(rounds: int) -> None:
    small, large = time_on_full_logs(["events", "--json"], 0, rounds)
    show("gpuguard events --json on a full log of 160 MiB", large, 4.25, "s")
    show("  over one a tenth the size", ratios(large, small), 10)


def ranks(rounds: int) -> None:
    """Folders of small logs: reading them all, and starting one more process beside them."""
    one_call = [str(BENCH / "calls"), "--benchmark_filter=OneLaunch"]
    report = [str(BUILD / "gpuguard"), "report"]
    times: dict[tuple[str, int], list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as root:
        folders = {size: f"{root}/{size}" for size in (1, 100, 1000)}
        small = {"GPUGUARD_LOG_SIZE": "256K"}
        for size, logs in folders.items():
            job = environment("guarded", logs) | small | {"GPUGUARD_KEEP": "all"}
            for rank in range(size):
                place = {"RANK": str(rank), "WORLD_SIZE": str(size), "TORCHELASTIC_RUN_ID": "job"}
                seconds(one_call, job | place)
        peaks = {size: peak_kib(report, environment("bare", folders[size])) for size in (100, 1000)}
        for _ in range(rounds):
            for size, logs in folders.items():
                times["report", size].append(seconds(report, environment("bare", logs), status=1))
        for _ in range(rounds):
            for size, logs in folders.items():
                times["start", size].append(seconds(one_call, environment("guarded", logs) | small))
    show("gpuguard report on 1,000 ranks", times["report", 1000], unit="s")
    show("  over 100 ranks", ratios(times["report", 1000], times["report", 100]), 10)
    show("  peak memory, over 100 ranks", [peaks[1000] / peaks[100]])
    delays = less(times["start", 1000], times["start", 1])
    show("Added to the first GPU call by 1,000 old logs", [s * 1000 for s in delays], unit="ms")


def triage(rounds: int) -> None:
    """Copies of one crash's small log, each as a run of its own, an hour after the last."""
    job = [sys.executable, "-S", str(HERE.parent / "cli/fleet_job.py"), "embed", "scatter", "sync"]
    times: dict[int, list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as root:
        settings = environment("guarded", root) | {"GPUGUARD_LOG_SIZE": "256K"}
        crash = [SIMULATE[0], "--fault", "scatter", "--", *job]
        subprocess.run(crash, env=settings, capture_output=True, check=False)
        (log,) = Path(root).glob("*.gpuguard")
        content = bytearray(log.read_bytes())
        begun = struct.unpack_from("<3Q", content, 24)
        # Of 10,000 logs, a subfolder has 1,000.
        folders = {10_000: Path(root, "all"), 1000: Path(root, "all/some")}
        folders[1000].mkdir(parents=True)
        for run in range(10_000):
            struct.pack_into("<3Q", content, 24, *(ns + run * 3600 * 10**9 for ns in begun))
            (folders[1000 if run < 1000 else 10_000] / f"{run}.gpuguard").write_bytes(content)
        commands = {
            size: [str(BUILD / "gpuguard"), "triage", str(folders[size])] for size in folders
        }
        bare = environment("bare", root)
        peaks = {size: peak_kib(command, bare) for size, command in commands.items()}
        for _ in range(rounds):
            for size, command in commands.items():
                times[size].append(seconds(command, bare, status=1))
    show("gpuguard triage on 10,000 logs", times[10_000], unit="s")
    show("  over 1,000 logs", ratios(times[10_000], times[1000]), 11)
    show("  peak memory", [peaks[10_000] / 1024], unit="MiB")
    show("  peak memory on 1,000 logs", [peaks[1000] / 1024], unit="MiB")


class Worker:
    """A PyTorch process that works only when it is its turn."""

    def __init__(self, variant: str, logs: str, script: str = "pytorch_work.py") -> None:
        self.process = subprocess.Popen(
            [*SIMULATE, "--fault", "*sigmoid*", "--", CLIENT, str(HERE / script)],
            env=environment(variant, logs),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def ask(self, request: str) -> float:
        assert self.process.stdin and self.process.stdout
        print(request, file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline() or sys.exit(self.end()))

    def end(self) -> str:
        return self.process.communicate()[1]


def pytorch(rounds: int) -> None:
    variants = [
        "bare",
        "guarded",
        "backtrace",
        "floor",
        "memory history",
        "anomaly mode",
        "bare again",
    ]
    results: dict[tuple[str, str], list[float]] = defaultdict(list)
    # A process is quick or slow by a few percent for life, so each round has new ones.
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as logs:
            workers = {variant: Worker(variant, logs) for variant in variants}
            for work in ("step", "op", "tensor"):
                times: dict[str, list[float]] = defaultdict(list)
                for turn in range(100):
                    for variant in in_turn(variants, turn):
                        times[variant].append(workers[variant].ask(work))
                # The ring has gone round after 45 turns of steps. Until then its pages are new.
                for variant in variants:
                    results[f"early {work}", variant].append(median(times[variant][10:40]))
                    results[work, variant].append(median(times[variant][50:]))
            for variant in variants:
                results["memory", variant].append(workers[variant].ask("memory") / 2**20)
            if not all(newest_launch(logs)["site"][stack] for stack in ("python", "native")):
                sys.exit("PyTorch's launches were recorded without their stacks")
            ledger = subprocess.check_output([str(BUILD / "gpuguard"), "memory", "--json", logs])
            if not json.loads(ledger)["processes"][0]["places"][0]["tensors"]:
                sys.exit("PyTorch's tensors were not followed")
            results["verdict", "guarded"].append(workers["guarded"].ask("verdict"))
            if [name for name in variants if "Full report" in workers[name].end()] != ["guarded"]:
                sys.exit("there was no verdict")

    for what, work, goal in (("A training step", "step", 1.05), ("A small op", "op", 1.08)):
        bare = results[work, "bare"]
        show(what, [value * 1e6 for value in bare], unit="us")
        show("  guarded, over bare", ratios(results[work, "guarded"], bare), goal)
        show("  with unw_backtrace alone, over bare", ratios(results[work, "backtrace"], bare))
        show("  with the floor alone, over bare", ratios(results[work, "floor"], bare))
        peer = results[work, "memory history"]
        show("  with PyTorch's memory history alone, over bare", ratios(peer, bare))
        peer = results[work, "anomaly mode"]
        show("  with PyTorch's anomaly mode alone, over bare", ratios(peer, bare))
        show("  a second bare process, over bare", ratios(results[work, "bare again"], bare))
    for what, variant in (("gpuguard", "guarded"), ("PyTorch's memory history", "memory history")):
        added = less(results["tensor", variant], results["tensor", "bare"])
        show(
            f"Added to making and freeing a tensor, by {what}", [s * 1e9 for s in added], unit="ns"
        )
    early = ratios(results["early step", "guarded"], results["early step", "bare"])
    show("A step before the ring has gone round, over bare", early)
    gained = less(results["memory", "guarded"], results["memory", "bare"])
    show("Memory beyond the log", gained, 16, "MiB")
    show("The verdict", results["verdict", "guarded"], 1, "s")
    command = [*SIMULATE, "--", CLIENT, "-c", "import torch"]
    imports = time_in_turns(command, ["bare", "guarded"], 2 * rounds)
    show("import torch, over bare", ratios(imports["guarded"], imports["bare"]), 1.02)


def races(rounds: int) -> None:
    variants = ["bare", "races", "stream sanitizer"]
    steps: dict[str, list[float]] = defaultdict(list)
    growth = []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as logs:
            workers = {variant: Worker(variant, logs) for variant in variants}
            times: dict[str, list[float]] = defaultdict(list)
            for turn in range(20):
                for variant in in_turn(variants, turn):
                    times[variant].append(workers[variant].ask("step"))
            # The first reading takes memory itself.
            workers["races"].ask("memory")
            before = workers["races"].ask("memory")
            for _ in range(200):
                workers["races"].ask("step")
            growth.append((workers["races"].ask("memory") - before) / 2**20)
            for variant in variants:
                steps[variant].append(median(times[variant][5:]))
                if "gpuguard: race" in (printed := workers[variant].end()):
                    sys.exit(printed)
    bare = steps["bare"]
    show("A training step with GPUGUARD_CHECK=races, over bare", ratios(steps["races"], bare), 1.5)
    show("  with PyTorch's stream sanitizer, over bare", ratios(steps["stream sanitizer"], bare))
    show("  memory gained in 2,000 more steps", growth, 1, "MiB")


def graphs(rounds: int) -> None:
    # In a default log, the large graphs would lose their arguments, and so cost little.
    cases = {"small": "guarded", "six": "guarded", "large": "double log"}
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as logs:
        variants = {"bare", *cases.values()}
        workers = {variant: Worker(variant, logs, "graph_work.py") for variant in variants}
        for case, guarded in cases.items():
            for turn in range(rounds):
                for variant in in_turn(["bare", guarded], turn):
                    times[case, variant].append(workers[variant].ask(case))
        newest_launch(logs, "graph-launch")
        for worker in workers.values():
            worker.end()
    over_bare = {case: ratios(times[case, cases[case]], times[case, "bare"]) for case in cases}
    bare = [value * 1e6 for value in times["six", "bare"]]
    show("A replay among six graphs of 900 nodes", bare, unit="us")
    show("  guarded, over bare", over_bare["six"], 1.5)
    show("  with large arguments, over bare", over_bare["large"], 1.5)
    show("  of one graph of 10 nodes, over bare", over_bare["small"], 1.5)
    # The simulator's own replay grows with the graph, so the times themselves would mislead.
    show("  the six graphs' ratio, over that", ratios(over_bare["six"], over_bare["small"]), 1.5)


# With the rounds that each has by default, which keep the whole to about six minutes.
PARTS: dict[str, tuple[Callable[[int], None], int]] = {
    "calls": (calls, 9),
    "requests": (requests, 5),
    "priorities": (priorities, 3),
    "churn": (churn, 3),
    "fence": (fence, 5),
    "start": (start, 9),
    "enable": (enable, 3),
    "report": (report, 5),
    "events": (events, 3),
    "ranks": (ranks, 5),
    "triage": (triage, 3),
    "pytorch": (pytorch, 5),
    "races": (races, 3),
    "graphs": (graphs, 9),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument("--rounds", type=int, help="for every part; by default 3 to 9")
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    arguments = parser.parse_args()
    if (arguments.rounds is not None and arguments.rounds < 1) or not set(arguments.parts) <= set(
        PARTS
    ):
        parser.error(f"it takes at least one round, and parts among {', '.join(PARTS)}")
    print("Medians, with the middle half of the rounds in brackets")
    for name in arguments.parts or PARTS:
        part, rounds = PARTS[name]
        part(arguments.rounds or rounds)


if __name__ == "__main__":
    main()
