"""gpuguard selftest on the simulated GPU, whole and with each assumption broken."""

import json
import os
import pty
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

# What is broken, on which vendor, and for each check that must then fail, a part of its reason.
BREAKS = [
    ("no-current-device", "cuda", {"recording": "not recorded as a call on GPU 0"}),
    (
        "wrong-layouts",
        "cuda",
        {"kernel-queries": "puts 1 bytes at 0, not 2", "arguments": "were recorded as"},
    ),
    (
        "huge-is-invalid",
        "cuda",
        {"exception": "and no exception", "huge-allocation": "for an impossible size"},
    ),
    ("lost-sets", "cuda", {"redzones": "not 4294967295"}),
    ("unknown-variables", "cuda", {"pointers": "good pointer"}),
    ("runtime-self-check", "cuda", {"runtime": "103", "static-runtime": "103"}),
    ("private-route", "cuda", {"static-runtime": "saw no GPU call"}),
    ("early-finish", "cuda", {"waits": "did not wait"}),
    ("unordered-streams", "cuda", {"stream-order": "did not wait"}),
    ("early-copies", "cuda", {"copies": "a copy of over 64 KiB"}),
    ("blind-queries", "cuda", {"waits-at-fault": "cuStreamQuery succeeded", "sync": "verdict"}),
    ("silent-faults", "cuda", {"suspects": "succeeded behind a kernel that faults"}),
    (
        "lost-writes",
        "cuda",
        {"marker-writes": "did not show", "markers-killed": "one unfinished was due"},
    ),
    (
        "late-faults",
        "cuda",
        {
            "marker-behind-fault": "a marker landed behind",
            "markers": "verdict",
            "markers-trap": "verdict",
            "graph-markers": "verdict",
        },
    ),
    ("wiped-pins", "cuda", {"marker-after-fault": "could not read", "markers": "verdict"}),
    ("strict-capture", "cuda", {"capture": "StreamCaptureInvalidated"}),
    ("opaque-graphs", "cuda", {"graph": "and not the node"}),
    (
        "no-host-set-nodes",
        "cuda",
        {"graph-memset": "cuGraphAddMemsetNode gave", "graph-markers": "marked only as a whole"},
    ),
    ("fixed-set-nodes", "cuda", {"graph-update": "cuGraphExecUpdate_v2 gave"}),
    ("no-error-states", "cuda", {"gpu-report": "was not seen", "fault-address": "no address"}),
    ("other-functions", "cuda", {"gpu-report": "verdict"}),
    ("lost-dumps", "cuda", {"coredump": "one fault was due"}),
    ("pairing-by-age", "cuda", {"graph-pairing": "did not pair"}),
    # On HIP, only what goes another way there: a fault ends the process.
    ("silent-faults", "hip", {"waits-at-fault": "succeeded"}),
    ("late-faults", "hip", {"marker-behind-fault": "landed behind"}),
    ("wiped-pins", "hip", {"marker-after-fault": "was lost"}),
    ("wrong-address", "hip", {"fault-address": "gives 0x0"}),
    ("unclaimed-faults", "hip", {"fault-as-error": "aborted"}),
]
NEEDS_HIP6 = ["capture", "graph", "graph-markers", "graph-update"]
COSTS = {"cost-recording", "cost-markers", "cost-sync", "cost-coredump"}


class Selftest:
    def __init__(self, guard):
        self.guard = guard
        self.temporary = guard.folder / "temporary files"
        self.temporary.mkdir()

    def command(self, *arguments, vendor="cuda"):
        chosen = ["--vendor", vendor.rstrip("6")] if vendor else []
        flags = ["--hip6"] if vendor == "hip6" else []
        return self.guard.simulated(
            self.guard.command, "selftest", *chosen, *arguments, flags=flags
        )

    def run(self, *arguments, vendor="cuda", **variables):
        variables.setdefault("TMPDIR", self.temporary)
        return self.guard.execute(self.command(*arguments, vendor=vendor), 600, **variables)

    def start(self, *arguments, streams, **variables):
        environment = self.guard.environment(TMPDIR=self.temporary, **variables)
        return subprocess.Popen(self.command(*arguments), env=environment, **streams)

    def checks(self, *names, status, vendor="cuda", arguments=(), **variables):
        only = ["--only", ",".join(names)] if names else []
        result = self.run("--yes", "--json", *only, *arguments, vendor=vendor, **variables)
        assert result.returncode == status, result.stderr
        document = json.loads(result.stdout)
        assert document["exit_status"] == status
        return {check["name"]: check for check in document["gpus"][0]["checks"]}

    def leftovers(self):
        return list(self.temporary.iterdir())


@pytest.fixture
def selftest(guard):
    return Selftest(guard)


def names_with(checks, result):
    return {name for name, check in checks.items() if check["result"] == result}


@pytest.mark.parametrize("vendor", ["cuda", "hip"])
def test_passes_on_a_sound_gpu(selftest, vendor):
    checks = selftest.checks(status=0, vendor=vendor)
    skipped = set(NEEDS_HIP6) if vendor == "hip" else set()
    assert names_with(checks, "skipped") == skipped
    assert names_with(checks, "measured") == COSTS - (
        {"cost-coredump"} if vendor == "hip" else set()
    )
    assert names_with(checks, "passed") == set(checks) - skipped - COSTS
    assert selftest.leftovers() == []
    assert not selftest.guard.logs.exists()

    manual = (selftest.guard.root / "docs/reference/selftest.md").read_text()
    assert all(f"`{name}`" in manual for name in checks)
    assert set(checks) - COSTS <= {name for *_, failing in BREAKS for name in failing}


# Each start of this HIP takes most of a second.
@pytest.mark.downloads
def test_passes_what_needs_a_newer_hip(selftest):
    checks = selftest.checks(*NEEDS_HIP6, status=0, vendor="hip6")
    assert names_with(checks, "passed") == set(NEEDS_HIP6)


@pytest.mark.parametrize(
    ("broken", "vendor", "failing"), BREAKS, ids=[f"{row[1]}-{row[0]}" for row in BREAKS]
)
def test_fails_when_an_assumption_is_broken(selftest, broken, vendor, failing):
    checks = selftest.checks(*failing, status=1, vendor=vendor, SIMGPU_BREAK=broken)
    assert names_with(checks, "failed") == set(failing)
    for name, reason in failing.items():
        assert reason in checks[name]["detail"]
        assert "simulated GPU:" not in checks[name].get("output", "")
        assert os.listdir(checks[name]["folder"])


def test_the_cost_of_markers_is_that_of_the_gpu(selftest):
    check = selftest.checks("cost-markers", status=0, SIMGPU_BREAK="slow-writes")["cost-markers"]
    assert check["guarded"]["total_ns"] >= 1_000_000
    assert 0 < check["bare"]["call_ns"] <= check["bare"]["total_ns"]


def test_markers_that_are_off_have_no_cost_to_show(selftest):
    checks = selftest.checks("cost-markers", "marker-writes", status=1, SIMGPU_NO_PINNING=1)
    assert checks["cost-markers"]["result"] == "not-run"
    assert "markers are off" in checks["cost-markers"]["detail"]
    assert "guarded" not in checks["cost-markers"]
    assert "cuMemHostRegister_v2 gave" in checks["marker-writes"]["detail"]


def test_a_dump_that_cannot_be_armed_is_skipped(selftest):
    checks = selftest.checks("recording", "cost-coredump", "coredump", status=0, SIMGPU_MPS=1)
    assert names_with(checks, "skipped") == {"cost-coredump", "coredump"}
    assert "under MPS" in checks["coredump"]["detail"]


def test_a_marker_that_never_lands_proves_nothing(selftest):
    checks = selftest.checks("marker-behind-fault", status=2, SIMGPU_BREAK="lost-writes")
    assert names_with(checks, "not-run") == {"marker-behind-fault"}


def test_nothing_passes_if_no_kernel_runs(selftest):
    checks = selftest.checks(status=2, SIMGPU_FAULT="*store*", SIMGPU_FAULT_CODE=209)
    assert names_with(checks, "not-run") == set(checks)
    assert "cudaErrorNoKernelImageForDevice" in checks["markers"]["detail"]


def test_a_full_gpu_is_no_failure(selftest):
    checks = selftest.checks("recording", status=2, SIMGPU_MEMORY=65536)
    assert "another program" in checks["recording"]["detail"]


def test_a_child_that_hangs_is_killed(selftest):
    result = selftest.run("--only", "waits", "--timeout", "1s", SIMGPU_HANG="*hold*")
    assert result.returncode == 2
    assert re.search(r"NOT RUN +waits .*\n.*hung, and was killed after 1 s", result.stdout)


def test_the_table_has_both_vendors(selftest):
    result = selftest.run("--only", "waits,kernel-queries", "--device", "1", vendor=None)
    assert (result.returncode, result.stderr) == (0, "")
    assert re.fullmatch(
        r"\nGPU 1 of CUDA 13.0 \(.+\)\n  pass +kernel-queries +The .+\n  pass +waits +Syncs .+\n"
        r"\nGPU 1 of HIP \d.\d \(.+\)\n  pass +waits +Syncs .+\n\n3 passed.\n",
        result.stdout,
    )


def test_a_failure_shows_its_reason_and_its_logs(selftest):
    result = selftest.run("--yes", "--only", "markers", SIMGPU_BREAK="late-faults")
    assert re.search(r"FAIL +markers .*\n +the verdict .*\n\n1 failed", result.stdout)
    (folder,) = selftest.leftovers()
    assert result.stdout.endswith(f" {folder}\n")
    assert selftest.guard.cli("report", folder / "cuda-markers/1/logs").returncode == 1


def test_the_users_settings_change_nothing(selftest):
    checks = selftest.checks(
        "exception",
        "marker-writes",
        "suspects",
        status=0,
        arguments=["--device", "1"],
        LD_PRELOAD=selftest.guard.preload,
        GPUGUARD_OOM="return",
        GPUGUARD_SYNC="1",
        GPUGUARD_VERBOSITY="quiet",
    )
    assert names_with(checks, "passed") == set(checks)


def test_a_chosen_runtime_is_used_or_refused(selftest):
    checks = selftest.checks("runtime", status=0, arguments=["--cudart", "libcudart.so.12"])
    assert checks["runtime"]["detail"].endswith("/libcudart.so.12")
    for wrong, reason in {"/no/such.so": "cannot open", "libm.so.6": "no CUDA runtime"}.items():
        checks = selftest.checks("runtime", status=2, arguments=["--cudart", wrong])
        assert reason in checks["runtime"]["detail"]


def test_refuses_without_a_terminal(selftest):
    trace = selftest.guard.folder / "trace"
    # Its input stays open, so reading it would hang.
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with selftest.start(streams=pipes, SIMGPU_TRACE=trace) as process:
        assert process.wait(120) == 2
        assert process.stdout.read() == b""
        assert re.search(rb"provokes GPU faults(.|\n)*no terminal.*--yes", process.stderr.read())
    assert "cuInit" in trace.read_text()
    assert not re.search("Ctx|Launch", trace.read_text())


@pytest.mark.parametrize(("answer", "status"), [(b"Y\n", 0), (b"no\n", 2), (b"\n", 2), (b"\4", 2)])
def test_asks_at_a_terminal(selftest, answer, status):
    ours, theirs = pty.openpty()
    streams = {"stdin": theirs, "stderr": theirs, "stdout": subprocess.PIPE}
    with selftest.start("--only", "sync", streams=streams) as process:
        os.close(theirs)
        shown = b""
        while not shown.endswith(b"[y/N] "):
            shown += os.read(ours, 4096)
        os.write(ours, answer)
        assert process.wait(120) == status
        assert (b"1 passed" in process.stdout.read()) == (status == 0)
    os.close(ours)
    assert b"1 fault on GPU 0" in shown


def test_an_interruption_leaves_nothing_behind(selftest):
    trace = selftest.guard.folder / "trace"
    trace.touch()
    streams = {"stdout": subprocess.DEVNULL}
    with selftest.start(
        "--only", "waits", streams=streams, SIMGPU_HANG="*hold*", SIMGPU_TRACE=trace
    ) as process:
        while "cuStreamSynchronize" not in trace.read_text():
            assert process.poll() is None
            time.sleep(0.01)
        (child,) = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        process.terminate()
        assert process.wait(120) == -signal.SIGTERM
    assert not Path("/proc", child).exists()
    assert selftest.leftovers() == []


def test_no_gpu(selftest):
    result = selftest.run("--json", vendor=None, SIMGPU_DEVICES=0)
    assert result.returncode == 2
    assert result.stderr.startswith("gpuguard: there is no GPU to test\n  CUDA: ")
    document = json.loads(result.stdout)
    assert document["gpus"] == []
    assert [absent["vendor"] for absent in document["absent"]] == ["cuda", "hip"]
    assert all("finds no GPU" in absent["reason"] for absent in document["absent"])


@pytest.mark.downloads
def test_no_gpu_with_the_real_driver(guard):
    folder = guard.downloads / "vendors/driver/cuda-compat"
    hidden = {"CUDA_VISIBLE_DEVICES": "-1", "HIP_VISIBLE_DEVICES": "-1"}
    result = guard.cli("selftest", "--yes", LD_LIBRARY_PATH=folder, **hidden)
    assert (result.returncode, result.stdout) == (2, "")
    assert f"{folder}/libcuda.so.1 finds no GPU (cudaErrorNoDevice)" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--only", "marker"], "no check named marker; there are recording, "),
        (["--only", "fault-as-error", "--vendor", "cuda"], "for the other vendor's GPUs"),
        (["--vendor", "intel"], "--vendor is cuda or hip, not intel"),
        (["--device", "x"], "--device needs a GPU's number, not x"),
        (["--device", "2", "--vendor", "cuda"], "there is no GPU 2 among its 2"),
        (["--timeout", "0"], "--timeout needs a time"),
    ],
)
def test_bad_options(selftest, arguments, complaint):
    result = selftest.run(*arguments, vendor=None)
    assert (result.returncode, result.stdout) == (2, "")
    assert complaint in result.stderr


def test_no_temporary_folder(selftest):
    result = selftest.run("--yes", TMPDIR="/no/such/folder")
    assert result.returncode == 2
    assert "cannot make a folder in /no/such/folder" in result.stderr
