import os

import pytest
from views import record

pytestmark = pytest.mark.parametrize("command", [("export", "-o"), ("report", "--html")])


def test_a_log_is_never_overwritten(guard, command):
    log = record(guard, "train")
    before = log.read_bytes()
    (guard.folder / "soft.html").symlink_to(log)
    os.link(log, guard.folder / "hard.html")
    damaged = guard.folder / "damaged.gpuguard"
    damaged.write_text("what is left")
    for target in (log, "soft.html", "hard.html", damaged):
        result = guard.cli(*command, guard.folder / target, log)
        assert result.returncode == 2
        assert "name another file" in result.stderr
    assert log.read_bytes() == before
    assert damaged.read_text() == "what is left"


def test_a_file_that_cannot_be_written_is_named_with_the_cause(guard, command):
    log = record(guard, "train")
    for target, cause in [
        (guard.folder / "missing/out", "No such file or directory"),
        (guard.folder, "it is a folder"),
        (log / "out", "Not a directory"),
        ("/dev/full", "No space left on device"),
    ]:
        result = guard.cli(*command, target)
        assert result.returncode == 2
        assert result.stderr == f"gpuguard: cannot write {target}: {cause}\n"


def test_an_old_file_is_replaced_only_by_a_result(guard, command):
    target = guard.folder / "out"
    old = "old" * 100_000
    target.write_text(old)
    assert guard.cli(*command, target).returncode == 2
    assert target.read_text() == old
    record(guard, "train")
    assert guard.cli(*command, target).returncode == 0
    assert target.read_text() == guard.cli(*command, "-").stdout
