"""Fingerprints, and what groups crashes by them: triage, report and run."""

import json
import shutil
import socket
import struct
import sys
from pathlib import Path

import log_layout as layout
import pytest
from browser import Browser
from jobs import Job, groups
from views import on_terminal

SCRIPT = Path(__file__).with_name("fleet_job.py")
CRASH = ("forward", "sync", "scatter", "sync")
HEALTHY = ("forward", "sync")
# A query may prove the work before it, or report the fault, or do neither.
LONG_STEP = "forward sync embed norm poll attend poll mix scatter poll add poll loss sync".split()
TIMINGS = [{"SIMGPU_PACE": 0, "SIMGPU_SEED": seed} for seed in range(1, 9)]
TIMES, IDS = 24, 56  # In a log's header.


def play(guard, *steps, script=SCRIPT, **variables):
    before = set(guard.log_files())
    settings = {"SIMGPU_FAULT": "scatter*", "GPUGUARD_LOG_SIZE": "256K", "GPUGUARD_KEEP": "all"}
    guard.run(sys.executable, "-S", script, *steps, **settings | variables)
    (log,) = set(guard.log_files()) - before
    return log


def finding_in(guard, log):
    (process,) = guard.report(log)["processes"]
    (finding,) = process["findings"]
    return finding


def fingerprint(guard, *steps, **variables):
    return finding_in(guard, play(guard, *steps, **variables))["fingerprint"]


def triage(guard, *paths):
    return json.loads(guard.cli("triage", "--json", *paths).stdout)


class Fleet:
    """Copies of logs as later runs on other hosts, which is far cheaper than running them."""

    def __init__(self, guard):
        self.folder = guard.folder / "fleet"
        self.folder.mkdir()
        self.size = 0

    @staticmethod
    def host(letter):
        return letter * len(socket.gethostname())

    def add(self, log, count=1, host=None):
        content = log.read_bytes()
        if host:
            content = layout.replace_in_heap(
                content, socket.gethostname().encode(), self.host(host).encode()
            )
        times = struct.unpack_from("<3Q", content, TIMES)
        content = bytearray(content)
        for _ in range(count):
            self.size += 1
            struct.pack_into("<3Q", content, TIMES, *(t + self.size * 3600 * 10**9 for t in times))
            struct.pack_into("<3i", content, IDS, 10**7 + self.size, 1, 10**7 + self.size)
            (self.folder / f"{self.size}.gpuguard").write_bytes(content)


@pytest.fixture
def fleet(guard):
    made = Fleet(guard)
    yield made
    shutil.rmtree(made.folder)


def test_rank_gpu_and_install_path_make_no_difference(guard):
    installed = guard.folder / "env/lib/python3.11/site-packages/app"
    installed.mkdir(parents=True)
    elsewhere = {"script": shutil.copy(SCRIPT, installed), "RANK": 3, "DEVICE": 1}
    for steps in (CRASH, ["oom"]):
        assert fingerprint(guard, *steps) == fingerprint(guard, *steps, **elsewhere)


def test_another_kernel_error_or_line_is_another_bug(guard):
    found = {
        fingerprint(guard, *CRASH),
        fingerprint(guard, "scatter2", "sync"),
        fingerprint(guard, *CRASH, SIMGPU_FAULT_CODE=719),
        fingerprint(guard, "oom"),
        fingerprint(guard, "other-oom"),
    }
    assert len(found) == 5


def test_a_template_is_one_bug_for_each_op_whatever_the_type_and_alignment(guard):
    def crash(arguments):
        kernel = f"_Z7scatterI{arguments}Evv"
        return fingerprint(guard, kernel, "sync", SIMGPU_FAULT=kernel)

    add = crash("Li4E3AddIfE")  # scatter<4, Add<float>>
    assert crash("Li2E3AddIN3c104HalfEE") == crash("Li4E3AddI6__halfE") == add
    assert crash("Li4E3MulIfE") != add


@pytest.mark.downloads
@pytest.mark.pytorch
def test_an_op_and_its_backward_are_two_bugs_though_they_share_a_kernel(guard):
    code = (
        "import torch; x = torch.empty(8, device='cuda', requires_grad=True);"
        "(-x).backward(torch.empty_like(x))"
    )
    for skip in (0, 1):
        guard.run(
            guard.python, "-c", code, SIMGPU_FAULT_SIZE=1, SIMGPU_FAULT_SKIP=skip, GPUGUARD_SYNC=1
        )
    first, second = (finding_in(guard, log) for log in guard.log_files())
    assert first["suspects"][0]["kernel"] == second["suspects"][0]["kernel"]
    assert first["fingerprint"] != second["fingerprint"]


def test_suspects_that_vary_with_timing_make_no_difference(guard):
    logs = [play(guard, *LONG_STEP, **timing) for timing in TIMINGS]
    faults = [finding_in(guard, log) for log in logs]
    suspects = [[suspect["kernel"] for suspect in fault["suspects"]] for fault in faults]
    assert len({kernels[0] for kernels in suspects}) > 1
    assert len({kernels[-1] for kernels in suspects}) > 1
    (group,) = triage(guard)["groups"]
    assert {fault["fingerprint"] for fault in faults} == {group["fingerprint"]}
    assert set(group["common_suspects"]) == set.intersection(*map(set, suspects))
    assert (group["certain"], group["kernel"]) == (False, None)


def test_the_process_prints_the_fingerprint_that_its_log_gives(guard):
    settings = {"SIMGPU_FAULT": "scatter", "GPUGUARD_FORMAT": "json"}
    for timing in TIMINGS[:4]:
        result = guard.run(sys.executable, "-S", SCRIPT, *LONG_STEP, **settings | timing)
        (group,) = triage(guard)["groups"]
        assert json.loads(result.stderr)["fingerprint"] == group["fingerprint"]


def test_an_assert_is_one_bug_whatever_ran_before_it(guard):
    asserts = {"SIMGPU_FAULT_CODE": 710, "SIMGPU_FAULT_ASSERT": "scatter"}
    for before in ("warm_up", "embed"):
        play(guard, before, "scatter", "sync", **asserts)
    assert [group["count"] for group in triage(guard)["groups"]] == [2]


def test_uncertain_faults_show_their_line_and_that_their_suspects_vary(guard):
    play(guard, "warm_up", "scatter", "sync")
    assert "several bugs" not in guard.cli("triage").stdout
    play(guard, "warm_up", "scatter", "add", "sync")
    text = guard.cli("triage").stdout
    assert "kernel not certain, in the work from fleet_job.py:" in text
    assert "warm_up | scatter, every time; others in some, so this may be several bugs" in text


def test_a_copy_of_a_log_counts_once(guard):
    play(guard, "scatter", "sync")
    shutil.copytree(guard.logs, guard.folder / "copy")
    assert "1 process in 1 run" in guard.cli("triage", guard.logs, guard.folder / "copy").stdout


def test_a_kernel_that_is_certain_once_is_not_blamed_for_all(guard, fleet):
    fleet.add(play(guard, "scatter", "add", "sync"), 5)
    fleet.add(play(guard, "scatter", "sync"))
    assert "Faulting kernel" in guard.cli("report", fleet.folder).stdout
    (group,) = triage(guard)["groups"]
    assert (group["kernel"], group["certain"], group["unproved"]) == ("scatter", False, 1)
    assert "In 1 of them the kernel is not certain" in guard.cli("triage").stdout


def test_a_native_program_may_be_moved_or_gone(guard):
    program = guard.scenario("gpu_reports_cuda")
    moved = guard.folder / "renamed"
    shutil.copy(program, moved)
    shutil.copy(f"{program}.twin", f"{moved}.twin")
    for command in ([program, "misaligned"], [moved, "misaligned"], [program, "twice"]):
        guard.run(*command, SIMGPU_PACE=0)
    moved.unlink()
    first, second, other_line = (finding_in(guard, log) for log in guard.log_files())
    assert first["fingerprint"] == second["fingerprint"] != other_line["fingerprint"]


def test_every_kind_of_finding_has_one_that_a_rerun_repeats(guard):
    samples = ["certain", "hints", "rocm", "oom", "stale", "capture", "refused", "overrun", "leak"]
    for run in "ab":
        for name in [*samples, "hang"]:
            guard.logs = guard.folder / run / name
            layout.record(guard, name)
    first, second = (
        {(group["kind"], group["fingerprint"]) for group in triage(guard, folder)["groups"]}
        for folder in (guard.folder / "a", guard.folder / "b")
    )
    assert first == second
    assert len(first) > len(samples)
    dumps = guard.report(*SCRIPT.with_name("dumps").glob("*.cudacore"))["processes"]
    assert len({dump["findings"][0]["fingerprint"] for dump in dumps}) == 2


def test_groups_come_commonest_first_with_their_places_and_times(guard):
    play(guard, "oom")
    logs = [
        play(guard, *CRASH, RANK=0, TORCHELASTIC_RUN_ID=job, DEVICE=device)
        for job, device in (("a", 0), ("b", 1), ("b", 1))
    ]
    play(guard, *HEALTHY)
    result = triage(guard)
    assert (result["schema"], result["logs"], result["runs"]) == (1, 5, 5)
    fault, oom = result["groups"]
    first, _, last = (finding_in(guard, log) for log in logs)
    assert (fault["fingerprint"], fault["count"], oom["count"]) == (first["fingerprint"], 3, 1)
    assert (fault["first"], fault["last"]) == (first["time"], last["time"])
    assert (fault["kernel"], fault["site"]) == ("scatter", "fleet_job.py:16 in launch")
    assert list(fault["jobs"].items()) == [("b", 2), ("a", 1)]
    assert fault["programs"] == {"fleet_job.py": 3}
    assert fault["hosts"] == {socket.gethostname(): 3}
    assert fault["gpus"] == {last["gpu_uuid"]: 2, first["gpu_uuid"]: 1}
    assert (fault["repeats"], oom["repeats"]) == ([{"job": "b", "command": None, "runs": 2}], [])
    text = guard.cli("triage")
    assert text.returncode == 1
    assert "Job b failed the same way twice." in text.stdout
    assert "hardware" not in text.stdout


def test_no_finding_and_no_log_are_told_apart(guard):
    log = play(guard, *HEALTHY)
    result = guard.cli("triage")
    assert (result.returncode, result.stdout) == (0, "No finding in 1 log of 1 run from 1 host\n")
    result = guard.cli("triage", guard.folder / "absent")
    assert (result.returncode, result.stdout) == (2, "")
    assert "No such file" in result.stderr
    play(guard, *CRASH)
    log.write_text("damaged")
    result = guard.cli("triage")
    assert result.returncode == 2
    assert "in scatter" in result.stdout


def test_a_bug_follows_a_host_only_if_others_were_spared(guard, fleet):
    crash, healthy = play(guard, *CRASH), play(guard, *HEALTHY)
    other = play(guard, *HEALTHY, script=shutil.copy(SCRIPT, guard.folder / "other.py"))

    def follows():
        (group,) = triage(guard, fleet.folder)["groups"]
        assert group["follows_gpu"] is None
        return group["follows_host"] and group["follows_host"]["name"]

    fleet.add(crash, 4, "Q")
    assert follows() is None
    fleet.add(other, 20, "Z")
    assert follows() is None
    fleet.add(healthy, 1, "Z")
    assert follows() is None
    fleet.add(healthy, 9, "Z")
    assert follows() == fleet.host("Q")
    assert "suggests hardware" in guard.cli("triage", fleet.folder).stdout
    fleet.add(crash, 3, "Z")
    assert follows() is None


def test_a_bug_that_follows_a_gpu_may_follow_its_rank(guard, fleet):
    place = {"WORLD_SIZE": 2, "TORCHELASTIC_RUN_ID": "a"}
    crash = play(guard, *CRASH, DEVICE=1, RANK=1, **place)
    fleet.add(crash, 4)
    fleet.add(play(guard, *HEALTHY), 4)
    (group,) = triage(guard, fleet.folder)["groups"]
    assert group["follows_host"] is None
    assert group["follows_gpu"] == {
        "name": finding_in(guard, crash)["gpu_uuid"],
        "runs": 4,
        "runs_elsewhere": 0,
        "uses_elsewhere": 4,
    }
    assert "always rank 1" in guard.cli("triage", fleet.folder).stdout


@pytest.mark.parametrize(
    ("last_rank", "found"), [("fault", [("fault", 1)]), ("raise", [("unfinished", 2)])]
)
def test_ranks_that_waited_for_a_failed_one_do_not_outnumber_it(guard, last_rank, found):
    with Job(guard) as job:
        job.start("wait", 0, 3)
        job.start("wait", 1, 3)
        job.await_waits(2)
        job.play(last_rank, 2, 3)
    result = triage(guard)
    assert [(group["kind"], group["count"]) for group in result["groups"]] == found
    assert result["bystanders"] == (2 if last_rank == "fault" else 0)


@pytest.mark.parametrize("place", [{}, {"RANK": 0, "WORLD_SIZE": 2}], ids=["alone", "ranks"])
def test_200_identical_crashes_give_a_short_answer(guard, fleet, place):
    fleet.add(play(guard, *CRASH, **place), 200)
    fleet.add(play(guard, "oom"))
    assert len(guard.cli("triage", fleet.folder).stdout.splitlines()) < 25
    result = guard.cli("report", fleet.folder)
    assert result.returncode == 1
    assert len(result.stdout.splitlines()) < 60
    assert result.stdout.count("\nProcess: ") + result.stdout.startswith("Process: ") == 2
    assert f"199 more {'runs' if place else 'processes'} like " in result.stdout
    assert guard.cli("report", "--all", fleet.folder).stdout.count("Faulting kernel") == 200
    shown = on_terminal(guard, "triage", fleet.folder)
    assert "\rgpuguard: reading log 1 of 201" in shown


def test_ranks_with_one_fault_share_a_line_whichever_call_reported_it(guard):
    for rank, wait in enumerate(("sync", "stream-sync")):
        play(guard, "embed", "scatter", wait, RANK=rank, WORLD_SIZE=2)
    report = guard.report()
    assert len({one["findings"][0]["reported_by"]["api"] for one in report["processes"]}) == 2
    assert groups(report["runs"][0]) == [("failed", [0, 1])]


@pytest.mark.downloads
def test_the_page_fits_a_phone_and_keeps_names_as_text(guard):
    name = "<img src=x onerror=alert(1)>"
    for _ in range(2):
        play(guard, f"scatter{name}", "sync", RANK=0, TORCHELASTIC_RUN_ID=name)
    play(guard, "oom")
    page = guard.folder / "fleet.html"
    assert guard.cli("triage", "--html", page).returncode == 1
    browser = Browser(guard.folder / "profile")
    try:
        browser.open(page, 340)
        browser.each("details", "e.open = true")
        assert browser.evaluate("document.documentElement.scrollWidth") <= 340
        assert browser.each("img") == browser.seen("Log.entryAdded") == []
        assert browser.each("td:nth-child(2)") == ["2", "1"]
        assert browser.each("a", "!!document.getElementById(e.hash.slice(1))") == [True, True]
        assert f"Job {name} failed the same way twice." in browser.each("p.next")
        assert "Faulting kernel" in browser.each("details")[0]
    finally:
        browser.close()


@pytest.mark.parametrize(
    ("script", "succeeded"),
    [
        ('SIMGPU_FAULT=scatter "$@" || SIMGPU_FAULT=scatter "$@" || "$@"', "2 failed attempts"),
        (
            'export RANK=0 TORCHELASTIC_RUN_ID=a; SIMGPU_FAULT=scatter "$@";'
            ' TORCHELASTIC_RESTART_COUNT=1 "$@" resumed sync',
            "1 failed attempt",
        ),
        ('SIMGPU_FAULT=scatter "$@"; "$@" another sync', None),
        ('SIMGPU_FAULT=scatter "$@"; "$@"; SIMGPU_FAULT=scatter "$@"; true', None),
        ('SIMGPU_FAULT=scatter "$@"; "$@"; false', None),
        ('"$@"; "$@"', None),
    ],
)
def test_run_says_when_a_restart_has_succeeded(guard, script, succeeded):
    job = ["sh", "-c", script, "sh", sys.executable, "-S", SCRIPT, *CRASH]
    lines = guard.execute(guard.simulated(guard.command, "run", "--", *job)).stderr.splitlines()
    news = [line for line in lines if " succeeded: " in line]
    if succeeded:
        assert news == lines[-1:]
        assert news[0].endswith(succeeded)
        # Only a launcher's count proves that it was one.
        assert ("the restart succeeded" in news[0]) == ("RESTART_COUNT" in script)
    else:
        assert news == []


def test_a_folder_without_logs_is_no_good_news(guard):
    result = guard.cli("triage", guard.folder)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.count("no logs here") == 1
