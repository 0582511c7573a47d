import re
import shlex

import pytest
from jobs import RANK, Job


def test_every_subcommand_has_help_and_is_in_the_manual(guard):
    listing = guard.cli("--help").stdout.split("Subcommands:\n")[1].split("\n\n")[0]
    names = re.findall(r"^  (\w+)", listing, re.MULTILINE)
    assert "report" in names
    manual = "".join(page.read_text() for page in (guard.root / "docs").rglob("*.md"))
    for name in names:
        result = guard.cli(name, "--help")
        assert result.returncode == 0
        assert f"gpuguard {name}" in result.stdout
        assert f"gpuguard {name}" in manual


@pytest.mark.parametrize("command", [[], ["report"], ["run"]])
def test_help_is_a_command_too(guard, command):
    result = guard.cli("help", *command)
    assert (result.returncode, result.stdout) == (0, guard.cli(*command, "--help").stdout)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("reprot --json", "report --json"),
        ("mem", "memory"),
        ("help triag", "triage --help"),
        ("python train.py --lr '1 2'", "run -- python train.py --lr '1 2'"),
        ("sh", "run -- sh"),
        ("train.py", "run -- python train.py"),
        ("--sync python train.py", "run --sync python train.py"),
        ("-- ./app", "run -- ./app"),
        ("n1-7-1.gpuguard", "report n1-7-1.gpuguard"),
        ("/tmp", "report /tmp"),
        ("4121", "report 4121"),
        ("frobnicate", None),
    ],
)
def test_what_was_meant_is_suggested(guard, typed, meant):
    result = guard.cli(*shlex.split(typed))
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.endswith(f": gpuguard {meant}\n" if meant else "see gpuguard --help\n")


def test_a_pid_stands_for_its_log_and_a_launchers_for_its_workers(guard):
    with Job(guard) as job:
        failed = job.start("raise")
        failed.wait(240)
        launcher = job.spawn("sh", "-c", '"$@" fault; "$@" finish; true', "sh", *RANK)
        launcher.wait(240)
    result = guard.cli("report", failed.pid)
    assert result.stdout.splitlines()[0].endswith(f"pid {failed.pid} (exited with status 3)")
    assert {event["pid"] for event in guard.events(failed.pid)} == {failed.pid}
    assert [one["exit_status"] for one in guard.report(launcher.pid)["processes"]] == [1, 0]

    moved = guard.logs.rename(guard.folder / "moved")
    assert [one["pid"] for one in guard.report(failed.pid, moved)["processes"]] == [failed.pid]
    result = guard.cli("report", failed.pid)
    assert result.returncode == 2
    assert f"no log of such a pid in {guard.logs}" in result.stderr


def test_a_live_pid_leads_to_its_log_in_any_folder(guard):
    with Job(guard) as job:
        process = job.start("idle", GPUGUARD_DIR=guard.folder / "elsewhere")
        assert process.stdout.readline() == "idle\n"
        assert f"pid {process.pid} (running)" in guard.cli("report", process.pid).stdout
