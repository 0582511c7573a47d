"""GPUGUARD_CHECK=fence, on the programs of the hardware suite."""

import re
import sys
from collections import Counter

import pytest
from conftest import ROOT

sys.path.append(str(ROOT / "tests/hardware"))
from checks.fences import CORRECT, MISTAKES
from machine import PROGRAMS
from verdict import Culprit, judge_suspects, only_finding

each_runtime = pytest.mark.parametrize("runtime", ["cuda", "static"])


def fenced(guard, scene, runtime="cuda", flags=(), **variables):
    variables.setdefault("GPUGUARD_CHECK", "fence")
    return guard.run(guard.scenario(f"fenced_{runtime}"), scene, flags=flags, **variables)


def process(guard):
    return guard.report()["processes"][0]


def counts(guard):
    (line,) = [notice for notice in process(guard)["notices"] if " guarded " in notice]
    return line.removeprefix("GPUGUARD_CHECK=fence guarded ")


def python_under_fence(guard, *words, flags=(), **variables):
    command = [guard.command, "run", "--fence", guard.python, *words]
    return guard.execute(guard.simulated(*command, flags=flags), **variables)


@each_runtime
@pytest.mark.parametrize("scene", MISTAKES)
def test_a_mistake_faults_in_its_kernel_and_names_its_block(guard, scene, runtime):
    kernel, launch, kind, made = MISTAKES[scene]
    result = fenced(guard, scene, runtime)
    finding = only_finding(process(guard), "fault")
    judge_suspects(finding, Culprit("fenced.cu", launch, kernel), must_be_certain=True)
    (place,) = finding["address"]["places"]
    assert (place["kind"], place["block"]["fenced"]) == (kind, True)
    assert Culprit("fenced.cu", made).is_at(place["block"]["allocated_at"])
    assert Culprit("fenced.cu", "freed").is_at(place["block"]["freed_at"]) == (kind == "freed")
    assert "A fence caught this" in result.stderr
    assert ("slack:4K" in result.stderr) == (scene == "read")


@each_runtime
@pytest.mark.parametrize("scene", [*CORRECT, "peer"])
def test_a_correct_program_runs_as_it_does_bare(guard, scene, runtime):
    program = guard.scenario(f"fenced_{runtime}")
    assert guard.execute(guard.simulated(program, scene)).returncode == 0
    result = fenced(guard, scene, runtime)
    assert result.returncode == 0, result.stderr
    assert result.stderr == "" or scene == "capture"
    assert re.fullmatch(r"[1-9]\d* blocks?(, and passed 1 through: 1 of a graph)?", counts(guard))


@pytest.mark.parametrize("checks", ["fence", "all,fence"])
def test_a_write_into_the_slack_is_found_by_its_redzone(guard, checks):
    assert fenced(guard, "slack", GPUGUARD_CHECK=checks).returncode == 0
    finding = only_finding(process(guard), "overrun")
    assert (finding["first_byte"], finding["last_byte"], finding["block"]["fenced"]) == (
        404,
        407,
        True,
    )


def test_all_puts_up_no_fence(guard):
    assert fenced(guard, "read", GPUGUARD_CHECK="all").returncode == 0
    assert not any(event.get("fenced") for event in guard.events())


def test_slack_lets_a_kernel_read_a_little_too_far_but_not_write(guard):
    result = fenced(guard, "read", GPUGUARD_FENCE="slack:4K")
    assert (result.returncode, result.stderr) == (0, "")
    assert "write past the end" in fenced(guard, "tiles", GPUGUARD_FENCE="slack:8 KiB").stderr


def test_a_free_in_a_stream_that_stays_busy_keeps_the_block_for_its_work(guard):
    result = fenced(
        guard, "frees", GPUGUARD_SYNC_TIMEOUT="1ms", SIMGPU_TRACE=guard.folder / "calls"
    )
    assert (result.returncode, result.stderr) == (0, "")
    calls = Counter((guard.folder / "calls").read_text().split())
    assert calls["cuLaunchHostFunc"] >= 1
    # The last is still waiting for another allocation.
    assert calls["cuMemUnmap"] >= calls["cuMemMap"] - 1


@pytest.mark.parametrize(
    ("rules", "sizes"),
    [
        ("over:1000", [2 << 20, (3 << 20) + 4]),
        ("Over: 1, under: 3 MiB", [1000, 2 << 20]),
        ("site:AskAbout*,under:2", [1]),
        ("skip:Zeroed", []),
    ],
)
def test_rules_choose_blocks(guard, rules, sizes):
    result = fenced(guard, "queries", GPUGUARD_CHECK="", GPUGUARD_FENCE=rules)
    assert result.returncode == 0
    assert [event["bytes"] for event in guard.events() if event.get("fenced")] == sizes
    assert f"{4 - len(sizes)} not chosen by GPUGUARD_FENCE" in counts(guard)
    assert ("guarded 0 blocks" in result.stderr) == (not sizes)


@pytest.mark.parametrize("rules", ["big", "over:much", "site:", "over:2M,under:1M", "slack:2G"])
def test_a_bad_rule_is_refused(guard, rules):
    result = guard.cli("run", f"--fence={rules}", "--", "true")
    assert result.returncode == 2
    assert "is not valid: use 1, or a list of over:SIZE" in result.stderr


@each_runtime
@pytest.mark.parametrize(("rules", "mebibytes", "blocks"), [("1", 32, 16), ("extra:8M", 8, 4)])
def test_extra_memory_is_bounded_and_given_back(guard, runtime, rules, mebibytes, blocks):
    result = fenced(guard, "fill", runtime, ["--memory", "128M"], GPUGUARD_FENCE=rules)
    assert (result.returncode, result.stdout) == (0, f"{mebibytes}\n"), result.stderr
    assert result.stderr.count("reached their limit") == 1
    assert f"{100 - blocks} over the limit" in counts(guard)


def test_memory_is_reused_and_addresses_are_given_back_in_time(guard):
    trace = guard.folder / "calls"
    assert fenced(guard, "churn", SIMGPU_TRACE=trace, GPUGUARD_LOG_SIZE="1M").returncode == 0
    calls = Counter(trace.read_text().split())
    assert (calls["cuMemCreate"], calls["cuMemMap"]) == (2, 1001)
    assert 100 < calls["cuMemAddressReserve"] - calls["cuMemAddressFree"] < 300


def test_hip_is_passed_through(guard):
    result = guard.run(guard.scenario("checked_hip"), "allocates", GPUGUARD_CHECK="fence")
    assert (result.returncode, result.stderr.count("\n")) == (0, 1)
    assert "passes HIP's blocks through" in result.stderr
    assert counts(guard).endswith(" on HIP")


@pytest.mark.downloads
def test_one_flag_finds_a_triton_kernel_that_overruns_a_tensor(guard):
    twin = {"SIMGPU_TWIN": guard.scenario("fenced_cuda.twin")}
    result = python_under_fence(guard, PROGRAMS / "triton_tiles.py", "unmasked", **twin)
    assert "Faulting kernel (certain, by markers): scale_tiles" in result.stderr
    target = Culprit("triton_tiles.py", "target").place
    assert re.search(rf"write access: just past the block allocated at {target}\b", result.stderr)


HOLDS_A_GRAPHS_TENSORS = """
import ctypes, torch
def is_mapped(address):
    kind = ctypes.c_uint()
    query = ctypes.CDLL("libcuda.so.1").cuPointerGetAttribute
    return query(ctypes.byref(kind), 2, ctypes.c_uint64(address)) == 0
x, graph = torch.ones(64, device="cuda"), torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    inner = x + 1
    output = inner * 2
    addresses = [inner.data_ptr(), output.data_ptr()]
    del inner
del output
graph.replay()
print(list(map(is_mapped, addresses)))
del graph
print(list(map(is_mapped, addresses)))
"""


@pytest.mark.downloads
def test_pytorch_can_capture_and_its_graphs_keep_their_tensors(guard):
    result = python_under_fence(guard, "-c", HOLDS_A_GRAPHS_TENSORS)
    assert result.stdout == "[True, True]\n[False, False]\n", result.stderr
    assert "gpuguard" not in result.stderr
