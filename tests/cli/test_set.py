"""gpuguard set."""

import os
import random
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from live_support import HOST, start_fixture, until  # noqa: F401


def states(process):
    return [(c["name"], c["value"], c["state"]) for c in process["setting_changes"]]


def kernels(finding):
    return sorted(suspect["kernel"] for suspect in finding["suspects"])


def refused(result, text):
    return result.returncode == 2 and text in result.stderr and not result.stdout


@pytest.mark.parametrize("mode", ["sync", "markers"])
@pytest.mark.parametrize("selector", ["1", "ba*"])
def test_a_mode_that_is_switched_on_names_the_kernel(guard, start, mode, selector):
    host = start()
    # The kernel is known from before, when no selector chose it.
    host("launch('before'); driver.cuModuleGetFunction(ref(pointer()), module, b'bad')")
    assert "from its next GPU call; its last began" in host.set(f"{mode}={selector}")
    assert states(host.report()) == [(mode, selector, "waiting")]
    host("launch('good', 'bad', 'after'); wait()")

    process = host.report()
    (fault,) = process["findings"]
    assert (fault["certain"], fault["proof"], kernels(fault)) == (True, mode, ["bad"])
    assert states(process) == [(mode, selector, "applied")]
    assert process["setting_changes"][0]["after_launches"] == 1
    assert "in force from" in guard.cli("report").stdout
    assert "faulted already" in host.set("sync=1")


def test_a_new_selector_is_held_against_kernels_that_are_known(start):
    host = start(GPUGUARD_MARKERS="first")
    host("launch('first', 'second'); wait()")
    assert "No kernel in its log matches markers=third" in host.set("markers=third")
    assert "No kernel" not in host.set("markers=second")
    host("launch('first', 'second', 'bad'); wait()")
    assert kernels(host.report()["findings"][0]) == ["bad"]


@pytest.mark.parametrize("mode", ["sync", "markers"])
def test_a_mode_that_is_switched_off_proves_nothing_more(start, mode):
    host = start(**{f"GPUGUARD_{mode.upper()}": 1})
    host("launch('before')")
    host.set(f"{mode}=off")
    host("launch('good', 'bad', 'after'); wait()")
    (fault,) = host.report()["findings"]
    assert (fault["certain"], kernels(fault)) == (False, ["after", "bad", "good"])
    assert fault["rerun_with"] == "GPUGUARD_SYNC=after,bad,good"


@pytest.mark.parametrize("mode", ["sync", "markers"])
def test_work_from_before_the_switch_stays_a_suspect(start, mode):
    host = start()
    host("launch('good', 'bad')")
    host.set(f"{mode}=1")
    host("launch('after'); wait()")
    (fault,) = host.report()["findings"]
    assert not fault["certain"]
    assert {"bad", "good"} <= set(kernels(fault))
    assert fault["rerun_with"].startswith("GPUGUARD_SYNC=")


@pytest.mark.parametrize("seed", range(12))
def test_no_order_of_switches_accuses_the_wrong_kernel(start, seed):
    pick = random.Random(seed)
    lines = ["launch('first'); streams = [None, new_stream(), new_stream()]; blocks = []"]
    for step in range(60):
        mode = pick.choice(["sync", "markers", "markers"])
        selector = pick.choice(["1", "1", "k1*", "bad", "launch:30-45"])
        name = "bad" if step == 40 else f"k{step}"
        lines += pick.choice(
            [
                [],
                [f"blocks += [gpuguard.{mode}({selector!r})]; blocks[-1].__enter__()"],
                ["blocks and blocks.pop(0).__exit__()"],
                ["blocks and blocks.pop().__exit__()"],
            ]
        )
        lines.append(f"launch({name!r}, stream=streams[{pick.randrange(3)}])")
    host = start(SIMGPU_SEED=seed, SIMGPU_PACE=pick.choice([0, 30, 100]))
    host("\n".join([*lines, "wait()"]))
    (fault,) = host.report()["findings"]
    assert "bad" in kernels(fault)
    assert not fault["certain"] or kernels(fault) == ["bad"]


def test_markers_that_went_off_get_no_credit(start):
    host = start(GPUGUARD_MARKERS=1)
    host("launch('marked')")
    host.set("markers=0")
    host("launch('good'); wait(); launch('bad'); wait()")
    assert host.report()["findings"][0]["proof"] == "elimination"


def test_markers_that_came_on_late_survive_a_kill(start):
    host = start(SIMGPU_PACE=None, SIMGPU_HANG="stuck")
    host("launch('before')")
    host.set("markers=1")
    host("launch('good', 'stuck', 'after')")
    host.set("markers=0", "hang=10ms")
    host.send("wait()")
    until(lambda: [kernels(f) for f in host.report()["findings"]] == [["stuck"]])
    host.end()
    assert kernels(host.report()["findings"][0]) == ["stuck"]


def test_markers_come_back_after_a_reset_that_they_were_off_for(start):
    host = start(GPUGUARD_MARKERS=1)
    host("launch('before'); wait()")
    host.set("markers=0")
    host("driver.cuDevicePrimaryCtxRelease_v2(0); start()")
    host.set("markers=1")
    host("launch('good', 'bad', 'after'); wait()")
    (fault,) = host.report()["findings"]
    assert (fault["certain"], kernels(fault)) == (True, ["bad"])


def test_the_trace_starts_moves_and_stops(guard, start, monkeypatch):
    host = start()
    host("launch('one')")
    monkeypatch.chdir(guard.folder)
    for target, kernel in [("stderr", "two"), ("a trace", "three"), ("", "four")]:
        host.set(f"trace={target}")
        host(f"launch({kernel!r})")
    (printed,) = host.stderr().splitlines()
    (written,) = (guard.folder / "a trace").read_text().splitlines()
    assert "cuLaunchKernel(two," in printed
    assert "cuLaunchKernel(three," in written
    assert refused(guard.cli("set", host.pid, "trace=missing/trace"), "No such file")


def test_the_oom_mode_changes(start):
    host = start()
    host("launch('one')")
    host.set("OOM=Return")
    host("allocate(1 << 50); launch('two')")
    assert host.report()["findings"][0]["outcome"] == "mode-return"


def test_a_stuck_process_without_a_watchdog_is_told_of(guard, start):
    host = start(SIMGPU_PACE=None, SIMGPU_HANG="stuck")
    host("launch('stuck')")
    host.send("wait()")
    until(lambda: any(event["status"] is None for event in guard.events()))
    answer = host.set("hang=10ms")
    assert "it has been inside cuCtxSynchronize for" in answer
    assert "No watchdog can start before then" in answer
    assert host.stderr() == ""


def test_a_stuck_process_with_a_watchdog_takes_a_new_limit(guard, start):
    host = start(SIMGPU_PACE=None, SIMGPU_HANG="stuck", GPUGUARD_HANG="1h")
    host("launch('stuck')")
    host.send("wait()")
    until(lambda: any(event["status"] is None for event in guard.events()))
    host.set("hang=10ms")
    until(lambda: "hang: cuCtxSynchronize has not returned" in host.stderr())
    host.set("hang=0")
    until(lambda: "gpuguard-hang" not in subprocess.getoutput(f"cat /proc/{host.pid}/task/*/comm"))


def test_a_suspended_process_takes_the_change_when_it_goes_on(start):
    host = start()
    host("launch('one')")
    os.kill(host.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, host.pid, os.WSTOPPED)
    assert "it is suspended" in host.set("sync=1")
    os.kill(host.pid, signal.SIGCONT)
    host("launch('two')")
    assert states(host.report()) == [("sync", "1", "applied")]


def test_a_launcher_passes_it_to_its_descendants_and_no_further(guard, start):
    worker = f"{sys.executable} {HOST} loop"
    launcher = start(["sh", "-c", f"{worker} & ({worker}; :) & sleep 600 & wait"])
    stranger = start()
    stranger("launch('one')")
    ranks = {launcher.read(), launcher.read()}
    answer = launcher.set("markers=1")
    assert all(f"pid {pid}: markers=1 " in answer for pid in ranks)
    assert "Not changed, having made no GPU call yet: pid " in answer
    expected = {pid: [("markers", "1", "applied")] for pid in ranks} | {stranger.pid: []}
    until(lambda: {p["pid"]: states(p) for p in guard.report(guard.logs)["processes"]} == expected)


def test_a_job_is_named_by_its_id(guard, start):
    hosts = [
        start(SLURM_JOB_ID=job, SLURM_PROCID=rank, SLURM_NTASKS=2, SLURM_STEP_ID=0)
        for job, rank in [(71, 0), (71, 1), (72, 0)]
    ]
    for host in hosts:
        host("launch('one')")
    assert guard.cli("set", "--job", 71, "sync=1").returncode == 0
    changed = {p["pid"] for p in guard.report(guard.logs)["processes"] if states(p)}
    assert changed == {hosts[0].pid, hosts[1].pid}
    assert (
        "Set:     sync=1 in 2 of 2 processes; not taken by 2"
        in guard.cli("report", guard.logs).stdout
    )
    assert refused(guard.cli("set", "--job", "other", "sync=1"), "jobs here are 71.0, 72.0")


def test_commands_at_once_leave_all_ranks_alike_and_lose_nothing(guard, start):
    worker = f"{sys.executable} {HOST} loop"
    launcher = start(["sh", "-c", f"{worker} & {worker} & wait"])
    launcher.read(), launcher.read()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: launcher.set(f"sync=t*,k{n}", f"markers=t*,k{n}"), range(8)))
    first, second = ([c[:2] for c in states(p)] for p in guard.report(guard.logs)["processes"])
    assert first == second
    assert len(set(first)) == 16
    assert [value for _, value in first[::2]] == [value for _, value in first[1::2]]


def test_a_change_outlasts_any_number_of_others(guard, start):
    host = start(GPUGUARD_LOG_SIZE="256K")
    host("launch('one')")
    host.set("sync=1")
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda n: host.set(f"markers=k{n}"), range(12)))
    host("launch('good', 'bad')")
    process = host.report()
    assert process["findings"][0]["proof"] == "sync"
    assert [c[2] for c in states(process)] == ["applied"] + 8 * ["superseded"] + ["applied"]
    assert "3 earlier changes left out" in guard.cli("report").stdout


def test_a_log_folder_on_a_network_is_no_obstacle(guard, start, tmp_path_factory):
    preloads = f"{guard.preload} {guard.scenario('logs_are_on_nfs.so')}"
    host = start(LD_PRELOAD=preloads, TMPDIR=tmp_path_factory.mktemp("local"))
    host("launch('one')")
    host.set("sync=1")
    path = host("gpuguard.log_path()")
    assert guard.cli("set", path, "oom=return").returncode == 0
    host("launch('good', 'bad')")
    process = guard.report(path)["processes"][0]
    assert process["findings"][0]["proof"] == "sync"
    assert [c[2] for c in states(process)] == ["applied", "applied"]


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        ([], "needs name=value"),
        (["sync"], "is not name=value"),
        (["sync=1", "hang=soon"], "hang=soon is not valid: use a time"),
        (["sync=launch:9-1"], "is not valid"),
        (["log-size=1G"], "cannot change in a running process: restart it with GPUGUARD_LOG_SIZE"),
        (["snyc=1"], "is not a setting: use trace, oom, sync, markers or hang"),
        (["sync=1", "GPUGUARD_SYNC=0"], "given twice"),
        (["sync=" + "k" * 500], "the limit is 432"),
    ],
)
def test_bad_words_are_refused_before_any_process_is_looked_for(guard, words, problem):
    assert refused(guard.cli("set", os.getpid(), *words), problem)


def test_a_process_that_cannot_be_reached_is_named_with_the_reason(guard, start):
    host = start()
    host("0")
    assert refused(guard.cli("set", host.pid, "sync=1"), "at its first GPU call")
    host("launch('one')")
    (log,) = guard.log_files()
    host.end()
    assert refused(guard.cli("set", host.pid, "sync=1"), f"there is no process {host.pid}")
    assert refused(guard.cli("set", log, "sync=1"), "the process has ended")
    assert refused(guard.cli("set", "sync=1"), "needs a pid first")
    assert refused(guard.cli("set", "train.py", "sync=1"), "neither a pid nor a log")

    # As if its pid had been given to another process.
    heir = start(LD_PRELOAD=None)
    heir("0")
    reused = log.rename(str(log).replace(f"-{host.pid}-", f"-{heir.pid}-"))
    before = reused.read_bytes()
    assert refused(guard.cli("set", heir.pid, "sync=1"), "is not under the preload")
    assert reused.read_bytes() == before

    host = start()
    os.unlink(host("launch('one') or gpuguard.log_path()"))
    assert refused(guard.cli("set", host.pid, "sync=1"), "its log has been deleted")


@pytest.mark.skipif(os.geteuid() != 0, reason="needs a second user")
def test_only_the_owner_can(guard, start):
    host = start()
    host("launch('one')")
    with open(guard.command, "rb") as command:
        # By descriptor, since the other user may have no way to the file.
        stranger = subprocess.run(
            [f"/proc/self/fd/{command.fileno()}", "set", str(host.pid), "sync=1"],
            pass_fds=[command.fileno()],
            user=65534,
            capture_output=True,
            text=True,
            check=False,
        )
    assert refused(stranger, "belongs to user 0, and only the owner")
    shutil.chown(guard.log_files()[0], 65534)
    assert refused(guard.cli("set", host.pid, "sync=1"), "belongs to user 65534")
    assert states(guard.report(*guard.log_files())["processes"][0]) == []
