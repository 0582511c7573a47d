"""Logs on a small volume, and what is said when there is no room for one."""

import os
import subprocess
from pathlib import Path

import pytest
from conftest import Guard
from jobs import RANK, Job, disk_use, need_namespaces

MIB = 1 << 20


class Volume(Guard):
    """The log folder is on a tmpfs of 64 MiB, which only the commands that this runs can see."""

    def __init__(self, folder):
        super().__init__(folder)
        self.mount = folder / "volume"
        self.mount.mkdir()
        self.logs = self.mount / "logs"
        script = 'mount -t tmpfs -o size=64m,nr_inodes=200 none "$0" && echo && exec cat'
        self.holder = subprocess.Popen(
            ["unshare", "-Urm", "sh", "-c", script, self.mount],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self.holder.stdout.readline() == b"\n"
        self.enter = [
            "nsenter",
            "-U",
            "-m",
            "--preserve-credentials",
            f"--target={self.holder.pid}",
        ]
        self.top = Path(f"/proc/{self.holder.pid}/root{self.mount}")

    def environment(self, **variables):
        return super().environment(TMPDIR=self.folder, **variables)

    def execute(self, command, timeout=120, **variables):
        return super().execute([*self.enter, *command], timeout, **variables)

    def log_files(self):
        return sorted(self.top.glob("logs/*.gpuguard"), key=lambda log: log.name.split("-")[-1])

    def free(self):
        status = os.statvfs(self.top)
        return status.f_bavail * status.f_frsize

    def fill(self, leaving=0):
        with (self.top / "filler").open("ab") as filler:
            os.posix_fallocate(filler.fileno(), filler.tell(), self.free() - leaving)

    def play(self, part, **variables):
        return self.run(*RANK, part, **variables)


@pytest.fixture
def volume(tmp_path):
    need_namespaces()
    made = Volume(tmp_path)
    yield made
    made.holder.communicate()


def use_up(log):
    """As if a long run had written all of the ring."""
    with log.open("r+b") as file:
        file.seek(MIB)
        file.write((bytes(127) + b"\1") * (5 * MIB // 128))


def test_long_runs_never_fill_the_volume_and_the_first_failure_stays(volume):
    volume.play("fault")
    [failure] = volume.log_files()
    for _ in range(14):
        assert volume.play("finish").stderr == ""
        newest = volume.log_files()[-1]
        assert newest.stat().st_size == 16 * MIB
        use_up(newest)
        assert volume.free() > 24 * MIB
    assert failure.exists()


@pytest.mark.parametrize("keep", ["", "0"])
def test_on_a_full_volume_room_is_made_before_the_log_is_reserved(volume, keep):
    for _ in range(3):
        volume.play("finish")
        use_up(volume.log_files()[-1])
    volume.fill()
    assert "cannot keep a log" not in volume.play("fault", GPUGUARD_KEEP=keep).stderr
    assert volume.report()["processes"][0]["findings"][0]["kind"] == "fault"


def test_the_unused_space_of_killed_processes_goes_before_any_log(volume):
    for _ in range(6):
        volume.play("die")
    assert [disk_use(log) > MIB for log in volume.log_files()] == [False] * 5 + [True]


def test_live_processes_get_smaller_logs_and_leave_room(volume):
    with Job(volume) as job:
        for process in [
            job.spawn(*volume.enter, *RANK, "idle", GPUGUARD_LOG_SIZE="") for _ in range(8)
        ]:
            assert process.stdout.readline() == "idle\n"
        assert len(volume.log_files()) == 8
        assert volume.free() > 6 * MIB
    assert "there was room for a log of only" in volume.cli("report", "--all", volume.logs).stdout


def use_up_inodes(volume):
    with pytest.raises(OSError, match="No space"):
        for number in range(200):
            (volume.top / f"filler{number}").touch()


def make_read_only(volume):
    assert volume.execute(["mount", "-o", "remount,bind,ro", volume.mount]).returncode == 0


@pytest.mark.parametrize("spoil", [Volume.fill, use_up_inodes, make_read_only])
def test_an_old_run_is_not_passed_off_as_the_latest(volume, spoil):
    volume.play("finish")
    spoil(volume)
    assert "cannot keep a log" in volume.play("fault", GPUGUARD_KEEP="all").stderr
    for command in (["report"], ["report", "--json"], ["events"], ["memory"]):
        result = volume.cli(*command)
        assert (result.returncode, result.stdout) == (2, "")
        assert "the latest process" in result.stderr
    for command in (["list"], ["report", volume.logs]):
        result = volume.cli(*command)
        assert (result.returncode, "left no log" in result.stderr) == (2, True)
    assert volume.cli("report", "--run", 1).returncode == 0


def test_a_first_failure_is_not_given_up_for_a_new_log_and_can_be_read_on_a_full_volume(volume):
    volume.play("fault")
    use_up(volume.log_files()[0])
    volume.fill()
    assert "No space left" in volume.play("finish").stderr
    assert volume.cli("report", "--run", 1).returncode == 1
    (volume.top / "filler").unlink()
    volume.play("finish")
    free = volume.free()
    result = volume.cli("report")
    assert (result.returncode, result.stderr, volume.free()) == (0, "", free)


def test_threads_that_call_during_exit_get_no_sigbus_on_a_full_volume(volume):
    result = volume.run(volume.scenario("ends"), "on-a-full-volume", FILLER=volume.mount / "filler")
    assert (result.returncode, result.stdout) == (0, "done\n")
    assert volume.cli("report").returncode == 0
    assert disk_use(volume.log_files()[0]) < 8 * MIB
