"""Neither the self-test nor the manual's example asks for memory that could hang a machine."""

import json

import pytest

CARD = 16 << 30
SHARING = ["SIMGPU_INTEGRATED", "SIMGPU_COHERENT"]
FAILING = {"exception", "huge-allocation", "runtime"}


def requests_of(guard, *command, **variables):
    """The result, and each size of over 1 GiB that reached the driver."""
    sizes = guard.folder / "requests"
    result = guard.run(*command, SIMGPU_REQUESTS=sizes, TMPDIR=guard.folder, **variables)
    assert result.returncode == 0, result.stdout + result.stderr
    return result, [size for size in map(int, sizes.read_text().split()) if size > 1 << 30]


def selftest(guard, *arguments, **variables):
    """The checks that say that they made no real failure, and the large requests."""
    command = [guard.command, "selftest", "--yes", "--json", *arguments]
    result, large = requests_of(guard, *command, LD_PRELOAD="", **variables)
    checks = json.loads(result.stdout)["gpus"][0]["checks"]
    return {check["name"] for check in checks if "injected" in (check["detail"] or "")}, large


# Access to pageable memory alone does not make a card's memory the host's.
@pytest.mark.parametrize("pageable", [0, 1])
def test_a_card_is_asked_for_little_more_than_it_has(guard, pageable):
    only = ["--vendor", "cuda", "--only", ",".join(FAILING)]
    injected, large = selftest(guard, *only, SIMGPU_PAGEABLE=pageable)
    assert injected == set()
    # One for each check, and so none for managed or pool memory.
    assert large == [CARD + CARD // 16] * len(FAILING)


@pytest.mark.parametrize("sharing", SHARING)
def test_no_check_asks_for_much_of_the_hosts_memory(guard, sharing):
    assert selftest(guard, "--vendor", "cuda", **{sharing: 1}) == (FAILING, [])


def test_any_amd_gpu_is_taken_for_an_apu(guard):
    only = ["--vendor", "hip", "--only", ",".join(FAILING)]
    assert selftest(guard, *only) == (FAILING - {"runtime"}, [])


def test_the_example_asks_a_card_for_little_more_than_it_has(guard):
    result, large = requests_of(guard, guard.scenario("catch_oom_cuda"))
    assert (result.stdout[:7], large) == ("Caught:", [CARD + CARD // 16])


@pytest.mark.parametrize("sharing", SHARING)
@pytest.mark.parametrize("limit", ["", "over:128M"])
def test_the_example_asks_for_little_of_the_hosts_memory(guard, sharing, limit):
    example = guard.scenario("catch_oom_cuda")
    result, large = requests_of(guard, example, GPUGUARD_FAIL_ALLOC=limit, **{sharing: 1})
    assert (result.stdout.startswith("Caught:"), large) == (bool(limit), [])
