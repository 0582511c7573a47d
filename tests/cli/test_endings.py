"""Processes that end without their exit handlers, and what is left of a log at the end."""

import json
import shutil
import signal

import pytest
from jobs import Job, disk_use, on_network

EXECS = ["execve", "execv", "execvp", "execvpe", "execl", "execle", "execlp", "fexecve", "execveat"]


def end(guard, way, **variables):
    result = guard.run(guard.scenario("ends"), way, **variables)
    [process] = guard.report()["processes"]
    assert process["damage"] == []
    return result, process


@pytest.mark.parametrize(
    ("way", "status"), [("_exit", 0), ("_Exit", 3), ("quick_exit", 4), ("amid-threads", 0)]
)
def test_an_exit_without_handlers_is_no_kill(guard, way, status):
    result, process = end(guard, way)
    assert (result.returncode, result.stderr) == (status, "")
    assert (process["state"], process["exit_status"], process["findings"]) == ("exited", status, [])
    assert process["role"] == ("error-exit" if status else "finished")


@pytest.mark.parametrize("way", EXECS)
def test_an_exec_is_no_kill(guard, way):
    result, process = end(guard, way)
    assert (result.returncode, result.stderr) == (5, "")
    assert (process["state"], process["role"], process["findings"]) == ("exited", "finished", [])
    assert "by exec" in json.dumps(guard.report()["runs"])


@pytest.mark.parametrize("network", [False, True])
@pytest.mark.parametrize("way", ["vfork", "failed-exec"])
def test_a_childs_ending_and_a_failed_exec_end_nothing(guard, way, network):
    result, process = end(guard, way, **(on_network(guard) if network else {}))
    assert (result.returncode, process["role"]) == (-signal.SIGKILL, "killed")
    assert [event["kernel"] for event in guard.events()] == ["last", "afterwards"]


@pytest.mark.parametrize("way", ["_exit", "execv"])
def test_the_whole_log_reaches_a_network_folder(guard, way):
    guard.run(guard.scenario("ends"), way, **on_network(guard))
    [local] = guard.folder.glob("gpuguard-*")
    shutil.rmtree(local)
    assert guard.report()["processes"][0]["state"] == "exited"
    assert [event["kernel"] for event in guard.events()] == ["last"]


def test_a_signal_handler_may_exit_in_the_middle_of_our_recording(guard):
    for _ in range(10):
        result, process = end(guard, "amid-calls")
        assert (result.returncode, process["exit_status"]) == (3, 3)
        shutil.rmtree(guard.logs)


def test_a_process_that_gives_up_on_a_wait_still_tells_what_it_waited_for(guard):
    _, process = end(guard, "gives-up", SIMGPU_HANG="last")
    assert (process["exit_status"], process["role"]) == (3, "waiting")
    assert "It called _exit(3)." in guard.cli("report").stdout


def test_a_fault_after_the_exit_handlers_is_in_the_log(guard):
    _, process = end(guard, "faults-last", SIMGPU_FAULT="faulty")
    assert [finding["kind"] for finding in process["findings"]] == ["fault"]


@pytest.mark.parametrize("way", ["_exit", "faults-last", "execv", "kill"])
def test_a_finished_log_takes_only_the_space_that_it_uses(guard, way):
    guard.run(guard.scenario("ends"), way)
    [log] = guard.log_files()
    content = log.read_bytes()
    if way in ("execv", "kill"):
        guard.run(guard.scenario("ends"), "_exit")
    assert disk_use(log) < 512 << 10
    assert log.read_bytes() == content


@pytest.mark.parametrize("moved", [False, True])
def test_a_log_that_was_moved_or_deleted_does_not_come_back(guard, moved):
    with Job(guard) as job:
        process = job.start("idle")
        assert process.stdout.readline() == "idle\n"
        [log] = guard.log_files()
        kept = log.rename(guard.folder / "kept") if moved else log.unlink()
        process.communicate()
    assert list(guard.logs.iterdir()) == []
    assert not moved or guard.report(kept)["processes"][0]["state"] == "exited"


def test_a_copy_of_a_live_log_is_not_said_to_have_vanished(guard):
    with Job(guard) as job:
        process = job.start("idle")
        assert process.stdout.readline() == "idle\n"
        early = shutil.copy(guard.log_files()[0], guard.folder)
        assert guard.report(early)["processes"][0]["state"] == "unknown"
        process.communicate()
        assert guard.report(early)["processes"][0]["state"] == "unknown"
        late = shutil.copy(job.play("die"), guard.folder)
        assert guard.report(late)["processes"][0]["state"] == "vanished"
