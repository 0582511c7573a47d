"""A job's ranks in one report."""

import json
import os
import pty
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from jobs import RANK, Job, groups


@pytest.fixture
def job(guard):
    with Job(guard) as started:
        yield started


def only_run(guard, *paths):
    [run] = guard.report(*paths)["runs"]
    return run


def torchrun(guard, *flags):
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    return [guard.python, "-m", "torch.distributed.run", *loopback, "--no-python", *flags, *RANK]


def expect_rank_0_ran_out_and_the_rest_waited(guard, job, launcher):
    job.await_waits(4)
    live = only_run(guard)
    assert groups(live) == [("failed", [0]), ("waiting", [1, 2, 3])]
    assert live["running"]
    job.stop()

    report = guard.report()
    [run] = report["runs"]
    assert (run["launcher"], run["world_size"], run["running"]) == (launcher, 4, False)
    assert run["id"]
    assert groups(run) == [("failed", [0]), ("waiting", [1, 2, 3])]
    assert report["first_failure"]["rank"] == run["first_failure"]["rank"] == 0
    assert {process["state"] for process in report["processes"]} == {"vanished"}

    result = guard.cli("report", guard.logs)
    assert result.returncode == 1
    lines = result.stdout.splitlines()
    assert lines[1].startswith("First failure: rank 0, host ")
    assert "out of memory in cuMemAlloc" in lines[2]
    assert "in clean_up, behind ncclDevKernel_Barrier; killed" in lines[2]
    assert lines[5].startswith("  ranks 1-3  waiting  waited in cuStreamSynchronize at rank.py:")
    assert result.stdout.count("\nProcess: ") == 2
    assert guard.cli("report", "--all").stdout.count("\nProcess: ") == 4


@pytest.mark.downloads
def test_under_torchrun_the_rank_that_ran_out_of_memory_leads(guard, job):
    # As srun leaves them for one agent on each node.
    slurm = {"SLURM_JOB_ID": 81, "SLURM_STEP_ID": 0, "SLURM_PROCID": 0, "SLURM_STEP_NUM_TASKS": 1}
    job.spawn(*torchrun(guard, "--nproc-per-node=4"), "oom", "wait", **slurm)
    expect_rank_0_ran_out_and_the_rest_waited(guard, job, "torchrun")
    assert only_run(guard)["id"].startswith("81.")


@pytest.mark.downloads
def test_under_mpirun_the_rank_that_ran_out_of_memory_leads(guard, job):
    flags = ["--allow-run-as-root", "--oversubscribe", "--mca", "oob_tcp_if_include", "lo"]
    job.spawn("mpirun.openmpi", *flags, "-np", 4, *RANK, "oom", "wait")
    expect_rank_0_ran_out_and_the_rest_waited(guard, job, "Open MPI")


@pytest.mark.downloads
def test_each_elastic_restart_is_a_run(guard, job):
    command = torchrun(guard, "--nproc-per-node=2", "--max-restarts=1", "--rdzv-id=elastic")
    assert job.spawn(*command, "finish", "fault/finish").wait(240) == 0
    first, second = guard.report(guard.logs)["runs"]
    assert (first["id"], first["restarts"], first["first_failure"]["rank"]) == ("elastic", 0, 1)
    assert (second["restarts"], groups(second)) == (1, [("finished", [0, 1])])
    assert "restart 1" in guard.cli("report").stdout
    assert guard.cli("report", "--run", 2).returncode == 1


def test_a_failure_that_was_outlived_does_not_lead(guard, job):
    job.play("probe", 0, 3)
    job.play("fault", 1, 3)
    job.play("fault", 2, 3)
    report = guard.report(guard.logs)
    assert groups(report["runs"][0]) == [("failed", [1, 2]), ("survived", [0])]
    assert report["first_failure"]["rank"] == 1
    assert report["runs"][0]["first_failure"]["rivals"] == []


def test_an_error_exit_leads_when_the_others_only_waited(guard, job):
    job.start("wait", 0, 3)
    job.start("wait", 1, 3)
    job.await_waits(2)
    job.play("raise", 2, 3)
    job.stop()
    report = guard.report()
    assert groups(report["runs"][0]) == [("error-exit", [2]), ("waiting", [0, 1])]
    assert report["first_failure"]["rank"] == 2
    assert report["processes"][-1]["exit_status"] == 3


def test_ranks_that_only_waited_are_not_accused(guard, job):
    for rank, part in enumerate(["wait", "wait", "stuck"]):
        job.start(part, rank, 7)
    job.await_waits(3)
    job.play("die", 3, 7)
    job.play("absent", 4, 7)
    job.stop()
    run = only_run(guard)
    assert run["first_failure"] is None
    assert sorted(groups(run)) == [("killed", [3]), ("waiting", [0, 1]), ("waiting", [2])]
    assert (run["awaited_ranks"], run["missing_ranks"]) == ([2, 3], [4, 5, 6])
    text = guard.cli("report").stdout
    assert "First failure" not in text
    assert "ranks 4-6  missing" in text
    assert "missing" not in guard.cli("report", guard.log_files()[0]).stdout


def test_jobs_in_subfolders_are_told_apart_after_a_copy(guard, job):
    for name in "ab":
        for rank, host in enumerate(["n1", "n2"]):
            part = "fault" if (name, rank) == ("b", 1) else "finish"
            job.play(part, rank, 2, host, TORCHELASTIC_RUN_ID=name, GPUGUARD_DIR=guard.logs / host)
    elsewhere = shutil.copytree(guard.logs, guard.folder / "elsewhere/job").parent
    shutil.rmtree(guard.logs)
    (elsewhere / "loop").symlink_to(elsewhere)
    a, b = guard.report(elsewhere)["runs"]
    assert (a["id"], groups(a), a["groups"][0]["hosts"]) == (
        "a",
        [("finished", [0, 1])],
        ["n1", "n2"],
    )
    assert (b["id"], b["first_failure"]["host"], b["missing_ranks"]) == ("b", "n2", [])
    assert "First failure in 2 runs: rank 1, host n2" in guard.cli("report", elsewhere).stdout


@pytest.mark.downloads
def test_a_clock_that_is_hours_behind_is_pointed_out(guard, job):
    [faketime] = Path("/usr/lib").glob("*/faketime/libfaketime.so.1")
    behind = {"LD_PRELOAD": f"{guard.preload}:{faketime}", "FAKETIME": "-2h"}
    job.play("fault", 0, 3, "n1")
    job.play("finish", 1, 3, "n2")
    job.play("fault", 2, 3, "n3", **behind)
    run = only_run(guard)
    [offset] = run["clock_offsets"]
    assert (offset["host"], round(offset["ahead_ns"] / 3600e9)) == ("n3", -2)
    [rival] = run["first_failure"]["rivals"]
    assert rival["later_ns"] < 600e9
    assert "the order is not certain" in guard.cli("report").stdout


def test_a_launchers_text_stays_text_and_no_other_variable_is_kept(guard, job):
    log = job.play("fault", 0, 2**31 - 1, TORCHELASTIC_RUN_ID="a\x1b[2J\nb", TOKEN="hunter2")
    assert b"hunter2" not in log.read_bytes()
    for command in ("report", "list"):
        text = guard.cli(command).stdout
        assert "job a\\x1b[2J\\x0ab" in text
        assert "ranks 1-2147483646" in text


def test_a_cut_log_does_not_hide_the_others(guard, job):
    job.play("fault", 0, 2)
    os.truncate(job.play("finish", 1, 2), 13000)
    for flags in ([], ["--json"]):
        result = guard.cli("report", *flags)
        assert result.returncode == 2
        assert result.stderr.count("cut short") == 1
    (run,) = json.loads(result.stdout)["runs"]
    assert (run["id"], groups(run)) == ("a", [("failed", [0]), ("unknown", [1])])


def clone(log, folder, ranks):
    """The same log for other ranks, which is far cheaper than running them."""
    content = bytearray(log.read_bytes())
    for rank in ranks:
        struct.pack_into("<4i", content, 56, 1000 + rank, 1, 1000 + rank, rank)
        (folder / f"{rank}.gpuguard").write_bytes(content)


def peak_kib(guard, *arguments):
    # A child starts with its parent's peak, so that must be a small one.
    result = guard.execute(["/usr/bin/time", "-qf%M", guard.command, *arguments])
    return int(result.stderr.splitlines()[-1])


@pytest.mark.downloads
def test_a_thousand_ranks_fold_into_a_screen_in_little_memory(guard, job):
    waiter = job.start("wait", 0, 1000)
    job.await_waits(1)
    failed = job.play("fault", 700, 1000)
    job.stop()
    few = guard.folder / "few"
    few.mkdir()
    clone(job.log_of(waiter), few, range(10))
    clone(job.log_of(waiter), guard.logs, set(range(1, 1000)) - {700, 42})

    result = guard.cli("report", guard.logs)
    assert "ranks 0-41, 43-699, 701-999  waiting" in result.stdout
    assert "rank 42   missing" in result.stdout
    assert len(result.stdout.splitlines()) < 60
    assert result.stderr == ""
    assert only_run(guard, guard.logs)["first_failure"]["log"] == str(failed)
    for flags in ([], ["--json"]):
        growth = peak_kib(guard, "report", *flags, guard.logs) - peak_kib(
            guard, "report", *flags, few
        )
        assert growth < 10_000

    terminal, other_end = pty.openpty()
    command = [guard.command, "report", guard.logs]
    shown = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=other_end, text=True, check=False
    )
    progress = os.read(terminal, 4096)
    os.close(terminal)
    os.close(other_end)
    assert b"\rgpuguard: reading log 1 of 999" in progress
    assert shown.stdout == result.stdout
    shutil.rmtree(guard.logs)


def test_one_ranks_log_does_not_make_the_others_missing(guard, job):
    log = job.play("finish", 1, 4)
    assert guard.report(log)["runs"][0]["missing_ranks"] == []
    assert guard.report(guard.logs)["runs"][0]["missing_ranks"] == [0, 2, 3]


def test_each_command_can_choose_a_run(guard, job):
    job.play("finish", 0, 1, TORCHELASTIC_RUN_ID="older")
    job.play("finish", 1, 2, TORCHELASTIC_RUN_ID="newer")
    assert {event["rank"] for event in guard.events()} == {1}
    assert {event["rank"] for event in guard.events("--run", 2)} == {0}
    for command in ("report", "memory", "export"):
        assert "rank 0" in guard.cli(command, "--run", 2).stdout
