"""Ranks from LOCAL_RANK, NODE_RANK and JOB_COMPLETION_INDEX."""

import sys

import pytest
from jobs import RANK, Job, groups

SBATCH = {"SLURM_PROCID": 0, "SLURM_LOCALID": 0, "SLURM_JOB_ID": 81, "SLURM_NTASKS": 1}
LIGHTNING = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 41234, "NODE_RANK": 0, "WORLD_SIZE": 4}
SRUN = {"SLURM_JOB_ID": 81, "SLURM_STEP_ID": 0, "SLURM_LOCALID": 0}
MPIRUN_ON_EACH_NODE = {
    "OMPI_COMM_WORLD_RANK": 1,
    "OMPI_COMM_WORLD_SIZE": 4,
    "OMPI_COMM_WORLD_LOCAL_SIZE": 4,
}
# Uses the GPU, and only then numbers itself and starts the second worker of its node.
FIRST_WORKER = """
import ctypes, os, subprocess, sys
ctypes.CDLL("libcudart.so.12").cudaFree(None)
os.environ.update(WORLD_SIZE="4", LOCAL_RANK="1")
subprocess.run([*sys.argv[1:], "finish"], check=True)
"""


@pytest.fixture
def job(guard):
    with Job(guard) as started:
        yield started


def only_run(guard):
    [run] = guard.report(guard.logs)["runs"]
    return run


@pytest.mark.parametrize("outer", [SBATCH, {}])
def test_workers_that_a_script_spawns_have_their_own_ranks(guard, job, outer):
    # In a batch job, the first may have used the GPU before it set any variable.
    job.play("finish", **(outer or LIGHTNING))
    for local in (1, 2):
        job.play("finish", **outer, **LIGHTNING, LOCAL_RANK=local)
    assert "rank 3," in guard.run(*RANK, "fault", **outer, **LIGHTNING, LOCAL_RANK=3).stderr
    run = only_run(guard)
    assert (groups(run), run["world_size"]) == ([("failed", [3]), ("finished", [0, 1, 2])], 4)


@pytest.mark.parametrize(
    ("variables", "rank"),
    [
        ({"LOCAL_RANK": 1, "NODE_RANK": 2, "LOCAL_WORLD_SIZE": 8}, 17),
        ({"LOCAL_RANK": 3, "NODE_RANK": 1, "WORLD_SIZE": 8}, 7),
        ({"LOCAL_RANK": 1, "NODE_RANK": 1, "WORLD_SIZE": 8}, None),
        ({"LOCAL_RANK": 1, "NODE_RANK": 1, "WORLD_SIZE": 8, **SBATCH, "SLURM_NNODES": 2}, 5),
        ({"LOCAL_RANK": 1, "WORLD_SIZE": 8, **SRUN, "SLURM_PROCID": 1, "SLURM_NTASKS": 2}, 5),
        ({"LOCAL_RANK": 0, "WORLD_SIZE": 8, **SRUN, "SLURM_PROCID": 6, "SLURM_NTASKS": 8}, 6),
        ({"LOCAL_RANK": 2, "OMPI_COMM_WORLD_RANK": 6, "OMPI_COMM_WORLD_SIZE": 8}, 6),
        ({"LOCAL_RANK": 2, "JOB_COMPLETION_INDEX": 1, "LOCAL_WORLD_SIZE": 4}, 6),
        ({"LOCAL_RANK": 1, "RANK": 9, "JOB_COMPLETION_INDEX": 1}, 9),
        ({"LOCAL_RANK": 3, "RANK": 0, **LIGHTNING}, 3),
        ({"LOCAL_RANK": 1, "NODE_RANK": 1, "WORLD_SIZE": 8, **MPIRUN_ON_EACH_NODE}, 5),
        ({"LOCAL_RANK": -1}, None),
    ],
)
def test_the_rank_of_one_worker(guard, job, variables, rank):
    job.play("finish", **variables)
    assert guard.report()["processes"][0]["rank"] == rank


def test_a_workers_peers_show_how_many_a_node_has(guard, job):
    for node, local, part in [(0, 3, "finish"), (1, 0, "finish"), (1, 1, "fault")]:
        job.play(part, **LIGHTNING | {"NODE_RANK": node, "LOCAL_RANK": local, "WORLD_SIZE": 8})
    assert groups(only_run(guard)) == [("failed", [5]), ("finished", [3, 4])]
    assert "First failure: rank 5," in guard.cli("report").stdout


def test_a_first_worker_that_numbered_itself_late_is_known_by_its_children(guard):
    guard.run(sys.executable, "-c", FIRST_WORKER, *RANK, **SRUN, SLURM_PROCID=1, SLURM_NTASKS=2)
    assert groups(only_run(guard)) == [("finished", [2, 3])]


def test_pods_with_one_worker_each_are_ranks_though_some_left_no_log(guard, job):
    for index, part in enumerate(["finish", "fault"]):
        job.play(part, host=f"t-{index}", JOB_COMPLETION_INDEX=index, LOCAL_RANK=0, WORLD_SIZE=8)
    assert groups(only_run(guard)) == [("failed", [1]), ("finished", [0])]


def test_the_pods_of_an_indexed_job_are_one_run(guard, job):
    job.play("finish", host="other-1-1", JOB_COMPLETION_INDEX=1)
    for index, part in enumerate(["finish", "fault", "finish"]):
        job.play(part, host=f"train-{index}", JOB_COMPLETION_INDEX=index)
    other, run = guard.report(guard.logs)["runs"]
    assert (other["id"], run["id"], run["launcher"]) == ("other-1", "train", "Kubernetes")
    assert groups(run) == [("failed", [1]), ("finished", [0, 2])]
