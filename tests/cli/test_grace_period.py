"""A scheduler ends a job whose log folder is on a network, and then clears its temporary folder."""

import os
import shutil
import signal

import pytest
from jobs import RANK, Job, eventually, on_network

IGNORING = ["env", "--ignore-signal=TERM"]


@pytest.fixture
def job(guard):
    with Job(guard) as started:
        yield started


def start(job, *command):
    guard = job.guard
    return job.spawn(guard.command, "run", "--verbosity=quiet", "--", *command, **on_network(guard))


def clear_temporary_folder(guard):
    [local] = [path for path in guard.folder.glob("gpuguard-*") if path.is_dir()]
    shutil.rmtree(local)


def has_reached_folder(guard):
    return any(b"ncclDevKernel_AllReduce" in log.read_bytes() for log in guard.log_files())


def expect_the_wait(guard, state):
    clear_temporary_folder(guard)
    [process] = guard.report()["processes"]
    assert (process["state"], process["role"], process["damage"]) == (state, "waiting", [])
    assert "ncclDevKernel_AllReduce" in guard.cli("report").stdout


@pytest.mark.parametrize("shell", [[], ["sh", "-c", '"$@" & trap "exit 1" TERM; wait', "sh"]])
def test_a_job_that_dies_of_sigterm(guard, job, shell):
    run = start(job, *shell, *RANK, "wait")
    job.await_waits(1)
    os.killpg(run.pid, signal.SIGTERM)
    run.wait(60)
    expect_the_wait(guard, "vanished")


def test_a_job_that_outlives_sigterm_and_is_killed_with_run(guard, job):
    run = start(job, *IGNORING, *RANK, "wait")
    job.await_waits(1)
    assert not has_reached_folder(guard)
    os.killpg(run.pid, signal.SIGTERM)
    eventually(lambda: has_reached_folder(guard))
    os.killpg(run.pid, signal.SIGKILL)
    run.wait(60)
    expect_the_wait(guard, "unknown")
    assert "the job was told to end with GPU work in flight" in guard.cli("report").stdout


def test_a_worker_that_is_killed_long_before_its_job(guard, job):
    run = start(job, "sh", "-c", '"$@" & echo $!; exec cat', "sh", *RANK, "wait")
    worker = int(run.stdout.readline())
    job.await_waits(1)
    os.kill(worker, signal.SIGKILL)
    eventually(lambda: has_reached_folder(guard))
    os.killpg(run.pid, signal.SIGKILL)
    run.wait(60)
    expect_the_wait(guard, "vanished")
