"""Someone else got to the temporary folder first."""

import os
import shutil
import stat
import tempfile
from pathlib import Path

import pytest

OURS = f"gpuguard-{os.geteuid()}"
NOBODY = 65534
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


@pytest.fixture(params=["link", pytest.param("folder", marks=needs_root)])
def planted(guard, request):
    """A folder like /tmp with a trap in our folder's place; where the trap leads; the complaint."""
    shared = guard.folder / "shared"
    shared.mkdir()
    shared.chmod(0o1777)
    if request.param == "link":
        target = guard.folder / "elsewhere"
        target.mkdir()
        (shared / OURS).symlink_to(target)
        return shared, target, "it is a symbolic link"
    (shared / OURS).mkdir()
    (shared / OURS).chmod(0o777)
    os.chown(shared / OURS, NOBODY, NOBODY)
    return shared, shared / OURS, "it belongs to another user"


@pytest.mark.parametrize("how", ["default", "inside", "named"])
def test_no_log_is_written_there_and_the_verdict_still_prints(guard, planted, how):
    shared, target, complaint = planted
    if how == "named" and "another" in complaint:
        # Inside another user's folder that was asked for, we make one of our own.
        guard.run(guard.scenario("out_of_bounds_cuda"), GPUGUARD_DIR=target)
        assert [path.name for path in target.iterdir()] == [OURS]
        return
    setting = {"default": "", "inside": shared, "named": f"{shared / OURS}/"}[how]
    result = guard.run(guard.scenario("out_of_bounds_cuda"), GPUGUARD_DIR=setting, TMPDIR=shared)
    assert complaint in result.stderr
    assert "illegal memory access" in result.stderr
    assert list(target.iterdir()) == []


def test_no_log_is_read_from_there(guard, planted):
    shared, target, complaint = planted
    guard.run(guard.scenario("every_kind_cuda"), GPUGUARD_LOG_SIZE="256K")
    shutil.copy(guard.log_files()[0], target)
    result = guard.cli("report", GPUGUARD_DIR="", TMPDIR=shared)
    assert (result.returncode, result.stdout) == (2, "")
    assert complaint in result.stderr


def test_it_does_not_stand_in_for_a_network_folder(guard, planted):
    shared, target, _ = planted
    untouched = target.stat().st_mtime_ns
    preloads = f"{guard.preload}:{guard.scenario('logs_are_on_nfs.so')}"
    guard.run(guard.scenario("out_of_bounds_cuda"), LD_PRELOAD=preloads, TMPDIR=shared)
    assert target.stat().st_mtime_ns == untouched
    assert guard.report()["processes"][0]["findings"][0]["kind"] == "fault"


def with_shm(folder, command):
    """Runs `command` with `folder` in place of /dev/shm, for this command only."""
    script = 'mount --bind "$0" /dev/shm && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, folder, *command]


@needs_root
def test_markers_are_not_kept_there(guard, planted):
    shared, target, _ = planted
    untouched = target.stat().st_mtime_ns
    program = guard.simulated(
        "env", f"LD_PRELOAD={guard.preload}", guard.scenario("runs_ahead_cuda")
    )
    result = guard.execute(with_shm(shared, program), GPUGUARD_MARKERS="1")
    assert "certain, by markers" in result.stderr
    assert target.stat().st_mtime_ns == untouched


@pytest.fixture
def honest():
    # Only pages of a tmpfs can be pinned.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)


@needs_root
def test_markers_are_not_read_from_there(guard, planted, honest):
    shared, target, _ = planted
    program = ["env", f"LD_PRELOAD={guard.preload}", guard.scenario("runs_ahead_cuda"), "killed"]
    guard.execute(with_shm(honest, guard.simulated(*program)), GPUGUARD_MARKERS="1")
    (markers,) = (honest / OURS).iterdir()
    shutil.copy(markers, target)
    missing = "the markers are not in this file"
    assert missing in guard.execute(with_shm(shared, [guard.command, "report"])).stdout
    assert missing not in guard.execute(with_shm(honest, [guard.command, "report"])).stdout


def test_a_link_that_the_user_named_is_followed(guard):
    target = guard.folder / "scratch"
    target.mkdir()
    guard.logs.symlink_to(target)
    guard.run(guard.scenario("every_kind_cuda"))
    assert len(list(target.glob("*.gpuguard"))) == 1


def test_our_folder_and_logs_are_closed_to_others(guard):
    folder = guard.folder / OURS
    folder.mkdir()
    folder.chmod(0o777)
    guard.run(guard.scenario("every_kind_cuda"), GPUGUARD_DIR="", TMPDIR=guard.folder)
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())]
    assert modes == [0o700, 0o600]
