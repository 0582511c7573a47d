"""gpuguard list, GPUGUARD_KEEP, and log folders on a network."""

import json
import os
import shutil
import sys
import time
from pathlib import Path

import pytest
from jobs import (
    LOG_SIZE,
    RANK,
    Job,
    disk_use,
    from_another_boot,
    groups,
    need_namespaces,
    on_network,
)


@pytest.fixture
def job(guard):
    with Job(guard) as started:
        yield started


@pytest.fixture
def network(guard):
    return on_network(guard)


def local_logs(guard):
    return sorted(guard.folder.glob("gpuguard-*/*.gpuguard"))


def runs(guard, *paths):
    return json.loads(guard.cli("list", "--json", *paths).stdout)["runs"]


def idle(job, *arguments, **variables):
    process = job.start("idle", *arguments, **variables)
    assert process.stdout.readline() == "idle\n"
    return process


def age(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


def test_list_says_how_each_run_ended(guard, job):
    assert (guard.cli("list").stdout, runs(guard)) == ("No runs.\n", [])
    for part in ("finish", "fault", "raise", "die"):
        job.play(part)
    job.play("finish", 0, 3)
    job.play("fault", 1, 3)
    idle(job)
    assert [
        (run["number"], run["outcome"], run["log_bytes"] // LOG_SIZE) for run in runs(guard)
    ] == [
        (6, "finished", 1),
        (5, "failed", 1),
        (4, "error-exit", 1),
        (3, "killed", 1),
        (2, "failed", 2),
        (1, "running", 1),
    ]
    assert [run["disk_bytes"] < LOG_SIZE / 2 for run in runs(guard)[:4]] == [True] * 4
    result = guard.cli("list")
    assert result.returncode == 0
    assert "exited with status 3" in result.stdout
    assert "no log of rank 2\n     rank 1: illegal memory access in scatter" in result.stdout
    assert len(guard.report("--run", 2)["processes"]) == 2
    assert [guard.cli("report", "--run", n).returncode for n in (6, 5, 7, 0)] == [0, 1, 2, 2]
    assert "has 6 runs" in guard.cli("report", "--run", 7).stderr
    assert "No such file" in guard.cli("list", guard.folder / "absent").stderr


def test_clean_runs_go_first_and_failures_last(guard, job):
    logs = [job.play(part) for part in ("fault", "finish", "die", "finish", "raise")]
    for keep, left in [
        (5, [0, 1, 2, 3, 4]),
        (4, [0, 2, 3, 4]),
        (3, [0, 2, 4]),
        (2, [0, 4]),
        (1, [0]),
        (0, []),
    ]:
        job.play("finish", GPUGUARD_KEEP=keep * LOG_SIZE).unlink()
        assert guard.log_files() == sorted(logs[i] for i in left)


def test_the_default_keeps_a_gibibyte_and_counts_a_log_as_a_mebibyte_at_least(guard, job):
    old = job.play("finish", GPUGUARD_LOG_SIZE="")
    new = job.play("finish", GPUGUARD_LOG_SIZE="")
    for number in range(1022):
        os.link(new, guard.logs / f"{new.name.rpartition('-')[0]}-{number}.gpuguard")
    job.play("finish", GPUGUARD_LOG_SIZE="")
    job.play("finish", GPUGUARD_KEEP="all").unlink()
    assert old.exists()
    result = guard.run(*RANK, "finish", GPUGUARD_KEEP=10)
    assert "GPUGUARD_KEEP=10 is not valid" in result.stderr
    assert (old.exists(), new.exists()) == (False, True)


def test_the_first_crash_of_each_kind_outlasts_restarts_and_other_jobs(guard, job):
    keep = {"GPUGUARD_KEEP": 5 * LOG_SIZE}
    other = job.spawn(guard.scenario("out_of_bounds_cuda"), **keep)
    other.wait(240)
    firsts = [job.log_of(other), job.play("fault", 1, 2, **keep), job.play("probe", **keep)]
    for restart in range(1, 7):
        for rank, part in enumerate(["die", "fault"]):
            job.play(part, rank, 2, TORCHELASTIC_RESTART_COUNT=restart, **keep)
        job.play("raise", **keep)
    assert [log.exists() for log in firsts] == [True] * 3
    assert len(guard.log_files()) == 6


def test_a_pool_of_short_lived_workers_is_clean_and_displaces_nothing(guard, job):
    earlier = [job.play(part, GPUGUARD_LOG_SIZE="") for part in ("fault", "die")]
    assert guard.run(sys.executable, "-S", Path(__file__).with_name("pool.py"), 100).returncode == 0
    assert {run["outcome"] for run in runs(guard)[2:]} == {"finished"}
    assert (len(guard.log_files()), earlier[0].exists(), earlier[1].exists()) == (102, True, True)
    assert sum(map(disk_use, guard.log_files())) < 32 << 20


def test_what_a_kill_left_half_made_is_removed_in_time(guard, job):
    log = job.play("finish")
    left = [guard.logs / name for name in (f"{log.name}.part", f"{log.name}.7.part", "notes.part")]
    fresh = guard.logs / f"{log.name}.8.part"
    for path in (*left, fresh):
        path.touch()
        age(path, 7200 if path != fresh else 0)
    job.play("finish")
    assert sorted(guard.logs.glob("*.part")) == sorted([left[2], fresh])


def test_of_a_failed_job_the_failure_goes_last(guard, job):
    job.play("finish", 0, 3)
    failed = job.play("fault", 1, 3)
    job.play("die", 2, 3)
    newest = job.play("finish", GPUGUARD_KEEP=LOG_SIZE)
    assert guard.log_files() == sorted([failed, newest])


def test_live_logs_and_the_ranks_of_a_live_job_stay(guard, job):
    job.play("finish", 0, 2)
    idle(job, 1, 2)
    need_namespaces()
    boxed = job.spawn("unshare", "-Urpf", "--kill-child", *RANK, "idle")
    assert boxed.stdout.readline() == "idle\n"
    before = guard.log_files()
    job.play("finish", GPUGUARD_KEEP=0).unlink()
    assert guard.log_files() == before
    boxed.communicate()
    job.stop()
    assert [job.play("finish", GPUGUARD_KEEP=0)] == guard.log_files()


def test_a_log_that_another_machine_may_be_writing_stays(guard, job):
    theirs = job.play("die", host="n2")
    from_another_boot(theirs)
    before_a_reboot = job.play("die")
    from_another_boot(before_a_reboot)
    job.play("finish", GPUGUARD_KEEP=0)
    assert (theirs.exists(), before_a_reboot.exists()) == (True, False)


def test_files_that_are_not_ours_stay(guard, job):
    log = job.play("finish")
    stem = log.name.rpartition("-")[0]
    shutil.copy(log, guard.logs / "the-bad-night.gpuguard")
    shutil.copy(log, guard.logs / f"{log.name}.bak")
    (guard.logs / f"{stem}-1.gpuguard").write_text("notes" * 2000)
    (guard.logs / f"{stem}-2.gpuguard").symlink_to(shutil.copy(log, guard.folder))
    os.mkfifo(guard.logs / f"{stem}-3.gpuguard")
    (guard.logs / f"{stem}-4.gpuguard").mkdir()
    shutil.copy(log, guard.logs / f"{stem}-4.gpuguard")
    if os.geteuid() == 0:
        os.chown(shutil.copy(log, guard.logs / f"{stem}-5.gpuguard"), 54321, 54321)
    before = set(guard.folder.rglob("*"))
    job.play("finish", GPUGUARD_KEEP=0).unlink()
    assert set(guard.folder.rglob("*")) == before - {log}


def test_ranks_that_start_at_once_remove_only_what_they_must(guard, job):
    old = [job.play("finish") for _ in range(4)]
    ranks = [job.start("finish", rank, 12, GPUGUARD_KEEP=2 * LOG_SIZE) for rank in range(12)]
    assert [rank.wait(240) for rank in ranks] == [0] * 12
    assert [log.exists() for log in old] == [False, False, True, True]
    assert groups(runs(guard)[-1]) == [("finished", list(range(12)))]


def test_on_a_network_killed_ranks_are_known_and_their_logs_are_fetched(guard, job, network):
    job.start("oom", 0, 3, **network)
    job.start("wait", 1, 3, **network)
    job.await_waits(2)
    job.play("finish", 2, 3, **network)
    assert [run["running"] for run in runs(guard)] == [True]
    job.stop()

    # As another host sees it.
    [local] = guard.folder.glob("gpuguard-*")
    hidden = local.rename(guard.folder / "hidden")
    [run] = runs(guard)
    assert groups(run) == [("failed", [0]), ("unknown", [1]), ("finished", [2])]
    report = guard.cli("report", "--all").stdout
    assert "vanished" not in report
    assert (report.count("No failure so far"), report.count("No failure found")) == (1, 1)
    for command in ("events", "export", "memory"):
        assert "this copy was made while the process lived" in guard.cli(command).stderr
    whole = [("failed", [0]), ("waiting", [1]), ("finished", [2])]
    assert groups(runs(guard, guard.logs, hidden)[0]) == whole

    hidden.rename(local)
    guard.cli("list")
    shutil.rmtree(local)
    assert groups(runs(guard)[0]) == whole
    assert len(list(guard.logs.glob("*.part"))) == 0


def test_on_a_network_only_logs_that_are_known_to_be_over_go(guard, job, network):
    finished = job.play("finish", **network)
    live = job.log_of(idle(job, **network))
    elsewhere, long_ago = job.play("die", **network), job.play("die", **network)
    for log in local_logs(guard):
        if log.name != live.name:
            log.unlink()
    for log in (live, long_ago):
        age(log, 40 * 24 * 3600)
    for number in range(32):
        os.link(finished, guard.logs / f"{finished.name.rpartition('-')[0]}-{number}.gpuguard")

    job.play("finish", **network).unlink()
    job.play("finish", GPUGUARD_KEEP=0, **network).unlink()
    assert finished.exists(), "another process has only just had its turn"
    age(guard.logs / ".gpuguard-keep", 3600)
    job.play("finish", GPUGUARD_KEEP=0, **network).unlink()
    assert guard.log_files() == sorted([live, elsewhere])
    assert [log.name for log in local_logs(guard)] == [live.name]
