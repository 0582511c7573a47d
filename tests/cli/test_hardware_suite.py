"""The hardware suite notices what is wrong, keeps its limits, and says what it did not run."""

import json
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import pytest
from conftest import ROOT

sys.path.append(str(ROOT / "tests/hardware"))
from outcome import Stop
from verdict import Culprit, judge_suspects

needs_wheel = pytest.mark.downloads


class Suite:
    def __init__(self, guard):
        self.guard = guard
        self.archive = guard.folder / "results.tar.gz"
        self.junit = guard.folder / "junit/hardware.xml"

    def command(self, *arguments):
        files = ["--output", self.archive, "--junit", self.junit]
        return self.guard.simulated(ROOT / "scripts/test", "--gpu", *files, *arguments)

    def run(self, *arguments, status, **variables):
        result = self.guard.execute(self.command(*arguments), 600, **variables)
        assert result.returncode == status, result.stdout + result.stderr
        return result

    def checks(self):
        with tarfile.open(self.archive) as archive:
            checks = json.load(archive.extractfile("hardware/results.json"))["checks"]
        return {check["name"]: (check["outcome"], check["detail"]) for check in checks}

    def count(self, **variables):
        script = ROOT / "scripts/lib/count_tests.py"
        result = self.guard.execute([sys.executable, script, self.junit.parent], **variables)
        return result.returncode, result.stdout


@pytest.fixture
def suite(guard):
    return Suite(guard)


def test_no_gpu_is_no_pass(suite):
    assert "there is no NVIDIA GPU" in suite.run(status=2, SIMGPU_DEVICES=0).stderr
    assert not suite.archive.exists()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--only", "faults"], "no check matches 'faults'"),
        (["--jobs", "0"], "above 0"),
        (["--nvcc", "/no/nvcc"], "--nvcc names no program"),
        (["--wheel", __file__], "cannot unpack"),
    ],
)
def test_bad_options(suite, arguments, complaint):
    assert complaint in suite.run(*arguments, status=2).stderr


@needs_wheel
def test_a_marker_behind_a_fault_is_noticed_and_its_log_is_kept(suite, guard):
    names = ["behind-fault/write", "fault/write/static/markers"]
    suite.run(*(f"--only={name}" for name in names), status=1, SIMGPU_BREAK="late-faults")
    checks = suite.checks()
    assert [checks[name][0] for name in names] == ["failed", "failed"]
    assert "MARKER LANDED BEHIND" in checks[names[0]][1]
    assert suite.count()[0] == 1

    shutil.unpack_archive(suite.archive, guard.folder)
    logs = guard.folder / "hardware" / names[1] / "run/logs"
    subprocess.run(["gunzip", "-r", logs], check=True)
    assert guard.report(logs)["processes"][0]["findings"][0]["kind"] == "fault"


@needs_wheel
def test_a_missing_client_is_skipped_which_fails_in_ci(suite, guard):
    (guard.folder / "numba.py").write_text("")
    only = ["--only=selftest", "--only=healthy/cupy"]
    suite.run(*only, status=0)
    assert suite.count(CI="true") == (0, "Left for a GPU: 1\n1 passed, 0 failed, 0 skipped\n")
    suite.run(*only, "--only=healthy/numba", status=0, PYTHONPATH=guard.folder)
    outcome, detail = suite.checks()["healthy/numba"]
    assert (outcome, detail[:17]) == ("skipped", "there is no numba")
    assert (suite.count(CI="")[0], suite.count(CI="true")[0]) == (0, 1)
    suite.run("--only=healthy/cupy", status=2)


@needs_wheel
def test_a_gpu_that_shares_memory_gets_no_large_request(suite, guard):
    sizes = guard.folder / "requests"
    only = ["--only=oom/named/shared", "--only=oom/handled/static"]
    suite.run(*only, status=0, SIMGPU_INTEGRATED=1, SIMGPU_REQUESTS=sizes)
    assert max(map(int, sizes.read_text().split())) < 1 << 30


def processes_in(folder):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            found += [process] * (folder in (process / "cwd").readlink().parents)
        except OSError:
            continue
    return found


@needs_wheel
@pytest.mark.parametrize("interrupts", [False, True])
def test_a_stuck_check_is_ended_and_the_archive_is_written(suite, guard, interrupts):
    scratch, trace = guard.folder / "scratch", guard.folder / "trace"
    scratch.mkdir()
    trace.touch()
    command = suite.command("--only=selftest", f"--time-limit={600 if interrupts else 25}")
    variables = guard.environment(TMPDIR=scratch, SIMGPU_HANG="*hold*", SIMGPU_TRACE=trace)
    with subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL) as process:
        while interrupts and "cuStreamSynchronize" not in trace.read_text():
            assert process.poll() is None
            time.sleep(0.05)
        if interrupts:
            process.send_signal(signal.SIGTERM)
        assert process.wait(120) == (2 if interrupts else 1)
    assert re.search("interrupted" if interrupts else "was killed", suite.checks()["selftest"][1])
    assert (processes_in(scratch), list(scratch.iterdir())) == ([], [])


CULPRIT = Culprit("faults.cu", "queue", "bad_write")


def suspect(kernel, line):
    frame = {"file": "/src/faults.cu", "line": line}
    return {"kernel": kernel, "site": {"summary": "", "python": [], "native": [frame]}}


RIGHT = suspect("bad_write(int*, int)", CULPRIT.line)
OTHER_LAUNCH = suspect("bad_write(int*, int)", CULPRIT.line + 2)
OTHER_KERNEL = suspect("innocent(int*)", CULPRIT.line)


@pytest.mark.parametrize(
    ("certain", "suspects", "complaint"),
    [
        (True, [OTHER_LAUNCH], "WRONGLY CERTAIN"),
        (True, [OTHER_KERNEL], "WRONGLY CERTAIN"),
        (True, [RIGHT, OTHER_KERNEL], "WRONGLY CERTAIN"),
        (False, [OTHER_LAUNCH, OTHER_KERNEL], "not among the suspects"),
        (False, [RIGHT], "not certain"),
    ],
)
def test_a_wrong_verdict_fails(certain, suspects, complaint):
    with pytest.raises(Stop, match=complaint):
        judge_suspects({"certain": certain, "suspects": suspects}, CULPRIT, must_be_certain=True)
