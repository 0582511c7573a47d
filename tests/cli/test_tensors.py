"""The tensors inside PyTorch's segments: who holds them, running out, and kernels' arguments."""

import json

import pytest
from conftest import ROOT

pytestmark = [pytest.mark.downloads, pytest.mark.pytorch]

SCRIPT = ROOT / "tests/clients/tensors.py"
MIB = 1 << 20
FAULT = ("--fault", "*sigmoid*")


def run(guard, scene, flags=("--instant",), **variables):
    return guard.run(guard.python, SCRIPT, scene, flags=("--memory", "1G", *flags), **variables)


def place(site):
    lines = SCRIPT.read_text().splitlines()
    number = next(n for n, line in enumerate(lines, 1) if line.endswith(f"# site: {site}"))
    return f"tensors.py:{number} "


def line_of(site):
    return site["summary"].split()[0].removeprefix("tensors.py:")


def findings(guard, kind):
    return [f for f in guard.report()["processes"][0]["findings"] if f["kind"] == kind]


def memory(guard):
    return json.loads(guard.cli("memory", "--json").stdout)["processes"][0]


def ours(stderr):
    return [line for line in stderr.splitlines() if line.startswith("gpuguard")]


@pytest.mark.parametrize("expandable", [False, True])
def test_the_figures_agree_with_pytorch_after_a_kill(guard, expandable):
    result = run(
        guard,
        "killed",
        PYTORCH_CUDA_ALLOC_CONF=f"expandable_segments:{expandable}",
        # Newer releases would ask NVML, which the simulator lacks.
        TORCH_CUDA_EXPANDABLE_SEGMENTS_IPC=0,
    )
    assert result.returncode == -9, result.stderr
    expected = json.loads(result.stdout)
    tensors = memory(guard)["places"][0]["tensors"]
    by_line = expected.pop("by_line")
    if expandable:
        # PyTorch counts nothing there.
        assert tensors["fragmented_bytes"] > expected.pop("fragmented_bytes")
    assert {key: tensors[key] for key in expected} == expected
    found = {}
    for site in tensors["sites"]:
        if site["bytes"] and not site["site"]["python_inferred"]:
            found[line_of(site["site"])] = found.get(line_of(site["site"]), 0) + site["bytes"]
    assert found == by_line

    (leak,) = findings(guard, "leak")
    assert leak["site"]["summary"].startswith(place("leak"))
    assert (leak["memory"], leak["bytes"], leak["blocks"]) == ("tensor", 120 * MIB, 60)
    table = guard.cli("memory").stdout
    (growing,) = [line for line in table.splitlines() if "keeps growing" in line]
    assert place("leak") in growing
    assert "lost to fragmentation" in table


def test_a_leak_is_found_although_returning_frees_it(guard):
    assert run(guard, "leaks_in_a_function").stderr == ""
    (leak,) = findings(guard, "leak")
    assert leak["site"]["summary"].startswith(place("leak"))


@pytest.mark.parametrize("scene", ["trains", "one_pass", "generates"])
def test_healthy_growth_is_no_leak(guard, scene):
    result = run(guard, scene)
    assert (result.returncode, result.stderr) == (0, "")
    assert guard.cli("report").returncode == 0
    # Python's own shutdown does not count.
    assert memory(guard)["places"][0]["tensors"]["bytes"] > 20 * MIB


def test_dying_at_pytorchs_own_limit_gives_a_verdict(guard):
    result = run(guard, "dies_at_its_limit")
    assert result.returncode == 1
    assert len(ours(result.stderr)) == 1
    assert "set_per_process_memory_fraction" in result.stderr
    (growing,) = [line for line in result.stderr.splitlines() if "keeps growing" in line]
    assert place("leak") in growing

    (oom,) = findings(guard, "oom")
    assert (oom["outcome"], oom["caught"]) == ("allocator-limit", False)
    first = oom["holders"][0]
    assert first["site"]["summary"].startswith(place("leak"))
    assert first["tensors"]
    assert first["bytes"] == json.loads(result.stdout)["by_line"][line_of(first["site"])]
    assert sum(h["bytes"] for h in oom["holders"] if h["tensors"]) == oom["tensors"]["bytes"]


def test_a_search_for_the_batch_size_costs_one_line(guard):
    command = [guard.command, "run", "--", guard.python, SCRIPT, "searches"]
    result = guard.execute(guard.simulated(*command, flags=("--memory", "1G")))
    assert result.stdout == "found\n"
    (line,) = result.stderr.splitlines()
    assert place("megabytes") in line
    assert [(f["count"], f["caught"]) for f in findings(guard, "oom")] == [(3, True), (1, True)]


def test_a_repeat_of_a_caught_failure_is_caught_too(guard):
    command = [guard.command, "run", "--", guard.python, SCRIPT, "fails_twice"]
    result = guard.execute(guard.simulated(*command, flags=("--memory", "1G")))
    assert len(result.stderr.splitlines()) == 1
    (oom,) = findings(guard, "oom")
    assert (oom["count"], oom["caught"], oom["tensor_bytes"]) == (2, True, 3000 * MIB)


def test_one_line_that_leaks_through_several_layers_is_one_leak(guard):
    run(guard, "sums_its_losses")
    (leak,) = findings(guard, "leak")
    assert leak["site"]["summary"].startswith(place("total"))
    assert leak["bytes"] >= 120 * MIB


def test_the_optional_nulls_of_pytorchs_kernels_are_no_hint(guard):
    run(guard, "optional_nulls", FAULT, SIMGPU_PACE=0)
    assert suspect_named(guard, "softmax")["clues"] == []


def test_fragmentation_is_measured(guard):
    result = run(guard, "fragments")
    assert "450 MiB in 15 tensors, 0 B cached, 450 MiB lost to fragmentation" in result.stderr
    assert "Against fragmentation" in result.stderr
    assert findings(guard, "oom")[0]["tensor_bytes"] == 200 * MIB


def suspect_named(guard, name):
    (fault,) = findings(guard, "fault")
    (suspect,) = [one for one in fault["suspects"] if name in one["kernel"]]
    return suspect


def test_a_graph_that_outlived_its_workspace(guard):
    result = run(guard, "graph", FAULT, SIMGPU_PACE=0, SIMGPU_DRIVER_VERSION=12080)
    assert f"made at {place('workspace')}" in result.stderr
    assert f"freed at {place('dropped')}" in result.stderr
    suspect = suspect_named(guard, "sigmoid")
    (clue,) = suspect["clues"]
    assert (clue["kind"], clue["block"]["memory"]) == ("freed-since-capture", "tensor")
    assert clue["block"]["bytes"] == 777 * 4096
    # These were freed too, but lie in their graph's pool.
    pooled = suspect_named(guard, "cos_kernel")
    assert pooled["clues"] == []
    assert [tensor["block"]["freed_at"] for tensor in pooled["tensors"]] == [None, None]


def test_a_free_behind_queued_work_is_shown_but_is_no_hint(guard):
    run(guard, "queued", FAULT)
    suspect = suspect_named(guard, "sigmoid")
    assert suspect["clues"] == []
    output, freed = (tensor["block"] for tensor in suspect["tensors"])
    assert output["freed_at"] is None
    assert freed["allocated_at"]["summary"].startswith(place("queued"))
    assert freed["freed_at"]["summary"].startswith(place("released"))


def test_another_back_end_gets_one_notice(guard):
    result = run(guard, "one_pass", PYTORCH_CUDA_ALLOC_CONF="backend:cudaMallocAsync")
    assert (result.returncode, result.stderr) == (0, "")
    process = memory(guard)
    assert process["places"][0]["tensors"] is None
    assert ["native caching allocator" in notice for notice in process["notices"]] == [True]


def test_another_back_end_has_no_cache_to_blame(guard):
    result = run(guard, "fills_the_gpu", PYTORCH_CUDA_ALLOC_CONF="backend:cudaMallocAsync")
    (oom,) = findings(guard, "oom")
    assert {library["caching_allocator"] for library in oom["libraries"]} == {None}
    for text in (result.stderr, guard.cli("report").stdout, guard.cli("memory").stdout):
        assert place("leak") in text
        assert "memory_summary" not in text


def test_reports_that_do_not_add_up_are_dropped_with_one_notice(guard):
    result = run(guard, "disagrees")
    assert result.returncode == 0
    assert ["does not add up" in line for line in result.stderr.splitlines()] == [True]
    gpu = memory(guard)["places"][0]
    assert gpu["tensors"] is None
    assert gpu["sites"][0]["site"]["summary"].startswith(place("megabytes"))
