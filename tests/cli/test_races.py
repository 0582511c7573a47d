"""GPUGUARD_CHECK=races, on CUDA, HIP and PyTorch, and against the simulator's truth."""

import os
import sys

import pytest
from conftest import ROOT

sys.path.append(str(ROOT / "tests/hardware"))
from checks.races import judge_races

SOURCE = (ROOT / "tests/preload/scenarios/races.cu").read_text().splitlines()
TORCH_RACES = ROOT / "tests/hardware/programs/torch_races.py"
# For each scene: its cause, and the sites of its two sides.
SCENES = {
    "missing-wait": ("missing-wait", "producer", "consumer"),
    "overwrite": ("missing-wait", "reader", "upload"),
    "default-stream": ("missing-wait", "beside-default", "download"),
    "threads": ("missing-wait", "in-thread", "in-other-thread"),
    "first-use": ("missing-wait", "first-use", "second-use"),
    "early-free": ("early-free", "pool-reader", "pool-free"),
    "one-word": ("missing-wait", "one-word", "few-words"),
    "own-pool": ("missing-wait", "old-owner", "new-owner"),
    "pinned-reuse": ("host-write", "upload"),
    "replay": ("missing-wait", "node", "upload"),
    "branches": ("missing-edge", "left", "right"),
    "metadata": ("missing-wait", "untyped", "typed"),
}
RACY = [
    *(("cuda", scene) for scene in SCENES if scene != "metadata"),
    # HIP 5.2 cannot capture two streams.
    *(("hip", scene) for scene in SCENES if scene != "branches"),
    ("static", "overwrite"),
    ("static", "replay"),
]
LEGAL = [
    *((b, s) for b in ("cuda", "hip") for s in ("sharing", "orders", "staging", "replays")),
    ("cuda", "edits"),
    ("cuda", "polling"),
]


def at(label: str) -> str:
    (line,) = [n for n, text in enumerate(SOURCE, 1) if text.endswith(f"site: {label}")]
    return f"races.cu:{line}"


def place(site: dict) -> str:
    return site["summary"].split()[0]


def run(guard, *command, **variables) -> tuple[str, list[dict]]:
    """What was printed on stderr, and the findings."""
    result = guard.run(*command, **{"GPUGUARD_CHECK": "races"} | variables)
    assert (result.returncode, result.stdout) == (0, "done\n"), result.stderr
    return result.stderr, guard.report()["processes"][0]["findings"]


@pytest.mark.parametrize(("build", "scene"), RACY)
def test_a_race_is_found_by_its_lines_and_its_fix_gets_silence(guard, build, scene):
    program, (cause, *labels) = guard.scenario(f"races_{build}"), SCENES[scene]
    pace = {"SIMGPU_PACE": 0} if scene == "early-free" else {}
    printed, (race,) = run(guard, program, scene, **pace)
    assert (race["kind"], race["cause"]) == ("race", cause)
    assert [place(work["site"]) for work in race["suspects"]] == [at(label) for label in labels]
    assert printed.count("gpuguard: race") == 1
    assert all(text in printed for text in (*map(at, labels), race["advice"]))
    assert run(guard, program, scene, "fixed") == ("", [])


@pytest.mark.parametrize(("build", "scene"), LEGAL)
def test_correct_work_gets_silence(guard, build, scene):
    assert run(guard, guard.scenario(f"races_{build}"), f"legal-{scene}") == ("", [])


@pytest.mark.parametrize(
    "variables",
    [{"SIMGPU_PACE": 0}, {"GPUGUARD_SYNC": 1}, {"GPUGUARD_CHECK": "All, races"}],
    ids=str,
)
def test_it_goes_by_order_and_not_by_timing(guard, variables):
    _, (race,) = run(guard, guard.scenario("races_cuda"), "missing-wait", **variables)
    assert (race["count"], race["certain"]) == (3, False)
    assert [(work["access"], work["argument"]) for work in race["suspects"]] == [
        ("write", 1),
        ("read", 1),
    ]
    assert place(race["block"]["allocated_at"]) == at("blocks")
    assert "cudaStreamWaitEvent" in race["advice"]
    assert guard.cli("report").returncode == 1


def test_a_node_gives_its_replay(guard):
    _, (race,) = run(guard, guard.scenario("races_cuda"), "replay")
    assert place(race["suspects"][0]["graph"]["replayed_at"]) == at("replay")
    assert f"after {at('replay')}" in race["advice"]


def test_all_leaves_it_off(guard):
    assert run(guard, guard.scenario("races_cuda"), "overwrite", GPUGUARD_CHECK="all") == ("", [])


def test_random_programs_against_the_simulators_truth(guard):
    """RACE_SEEDS sets how many; with -s it prints the share that was found."""
    host = guard.build / "tests/preload/property/random_races"
    seeds = os.environ.get("RACE_SEEDS", "60")
    make = guard.simulated(host, "make", guard.folder, 1, seeds)
    made = guard.execute(make, 3600, SIMGPU_PACE=0)
    assert made.returncode == 0, made.stderr
    truth = {path: set(races) for path, *races in map(str.split, made.stdout.splitlines())}
    settings = {"GPUGUARD_CHECK": "races", "GPUGUARD_LOG_SIZE": "1M", "GPUGUARD_KEEP": "100G"}
    quiet = {"GPUGUARD_VERBOSITY": "quiet", "timeout": 3600}
    ran = guard.run(host, "run", *truth, **settings, **quiet)
    assert ran.returncode == 0, ran.stderr
    reports = {process["pid"]: process for process in guard.report(*guard.log_files())["processes"]}

    found = 0
    for (path, races), pid in zip(truth.items(), ran.stdout.split(), strict=True):
        findings = reports[int(pid)]["findings"]
        accused = {",".join(work["label"] for work in race["suspects"]) for race in findings}
        assert accused <= races, path
        found += bool(accused)
    racy = sum(map(bool, truth.values()))
    print(f"{len(truth) - racy} correct programs; races were found in {found} of {racy} others")
    assert len(truth) - racy >= int(seeds)
    assert found >= 0.6 * racy > 0


@pytest.mark.downloads
def test_pytorchs_races_are_found(guard):
    printed, findings = run(guard, guard.python, TORCH_RACES, "racy")
    judge_races(findings)
    offload = findings[0]
    assert "Call record_stream on the tensor" in printed
    assert offload["certain"]
    assert offload["block"]["freed_at"]["summary"] in offload["advice"]
    assert place(offload["reused_at"]) == place(offload["suspects"][1]["site"])


@pytest.mark.downloads
@pytest.mark.parametrize(
    "mode", ["fixed", "legal", pytest.param("compiled", marks=pytest.mark.slow)]
)
def test_correct_pytorch_gets_silence(guard, mode):
    cache = {"TORCHINDUCTOR_CACHE_DIR": guard.folder / "cache", "timeout": 600}
    printed, findings = run(guard, guard.python, TORCH_RACES, mode, **cache)
    assert "gpuguard" not in printed
    assert findings == []
    assert guard.report()["processes"][0]["notices"] == []
