"""NVIDIA's core dumps: real ones alone, and the simulator's with their logs."""

import os
import random
import re
import signal
import struct
import sys
from pathlib import Path

import pytest

DUMPS = Path(__file__).parent / "dumps"
INLINED, GRAPH = DUMPS / "inlined.cudacore", DUMPS / "graph.cudacore"
SECTION_TABLE, SECTION_COUNT, SECTION_BYTES, SECTION_SIZE = 0x28, 0x3C, 64, 32
# No work runs, and so none faults, before the program waits.
PACED = {"SIMGPU_PACE": 0}


def fault_in(report):
    (process,) = report["processes"]
    (fault,) = process["findings"]
    return fault


def places(site):
    return [(f["function"], Path(f["file"]).name, f["line"]) for f in (site, *site["inlined_at"])]


def kernels(fault):
    return [suspect["kernel"].partition("(")[0] for suspect in fault["suspects"]]


def crash(guard, mode, **variables):
    return guard.run(guard.scenario("gpu_reports_cuda"), mode, **PACED, **variables)


def test_a_real_dump_gives_the_line_with_its_inlining(guard):
    fault = fault_in(guard.report(INLINED))
    assert (fault["error"], fault["exception"]) == ("cudaErrorIllegalAddress", "illegal-address")
    assert fault["kernel_certain"] and not fault["certain"]
    assert kernels(fault) == ["inlined"]
    assert places(fault["kernel_site"]) == [
        ("put(int*, unsigned long)", "where.cu", 7),
        ("outer(int*, unsigned long)", "where.cu", 8),
        ("inlined(int*, int)", "where.cu", 9),
    ]
    assert (fault["block"], fault["thread"]) == ([5, 0, 0], None)
    assert [37, 0, 0] in fault["threads"]
    result = guard.cli("report", INLINED)
    assert result.returncode == 1
    assert "Faulting kernel: inlined   grid 8, block 64" in result.stdout
    assert "faulted at   where.cu:7 in put" in result.stdout


def test_the_grid_that_runs_behind_a_fault_is_not_accused(guard):
    fault = fault_in(guard.report(GRAPH))
    assert kernels(fault) == ["bad_write"]
    assert places(fault["kernel_site"]) == [("bad_write(int*, int)", "faulty_kernels.h", 14)]
    assert fault["block"] is None


@pytest.mark.parametrize(("dump", "kernel"), [(INLINED, "inlined"), (GRAPH, "bad_write")])
def test_a_dump_that_was_cut_short_gives_its_kernel_or_nothing(guard, dump, kernel):
    data = dump.read_bytes()
    (table,) = struct.unpack_from("<Q", data, SECTION_TABLE)
    cuts = [guard.folder / f"cut-{size}" for size in (len(data) - 100, table - 2000, 30_000, 100)]
    for cut in cuts:
        cut.write_bytes(data[: int(cut.name[4:])])
    whole = places(fault_in(guard.report(dump))["kernel_site"])
    for cut in cuts[:2]:
        fault = fault_in(guard.report(cut))
        assert (kernels(fault), places(fault["kernel_site"])) == ([kernel], whole)
    for cut in cuts:
        result = guard.cli("report", cut)
        assert result.returncode == 2 and "cut short" in result.stderr
        assert (f"Faulting kernel: {kernel}" in result.stdout) == (cut in cuts[:2])


def test_a_million_sections_are_read(guard):
    data = bytearray(INLINED.read_bytes())
    (table,) = struct.unpack_from("<Q", data, SECTION_TABLE)
    struct.pack_into("<H", data, SECTION_COUNT, 0)
    struct.pack_into("<Q", data, table + SECTION_SIZE, 1_000_000)
    huge = guard.folder / "huge"
    huge.write_bytes(data)
    os.truncate(huge, table + 1_000_000 * SECTION_BYTES)
    assert kernels(fault_in(guard.report(huge))) == ["inlined"]


def test_damage_ends_in_a_report_or_a_message(guard):
    chance = random.Random(1)
    paths = [guard.folder / f"damaged-{number}" for number in range(40)]
    for path in paths:
        data = bytearray(INLINED.read_bytes())
        for _ in range(300):
            data[chance.randrange(64, len(data))] = chance.randrange(256)
        path.write_bytes(data)
    assert len(guard.report(*paths)["processes"]) == len(paths)
    assert guard.cli("report", *paths).returncode in (1, 2)


@pytest.mark.parametrize("build", ["cuda", "static"])
def test_an_armed_dump_gives_a_verdict_before_the_abort(guard, build):
    result = guard.run(
        guard.scenario(f"gpu_reports_{build}"), "freed", GPUGUARD_COREDUMP=1, **PACED
    )
    assert result.returncode == -signal.SIGABRT
    assert "Faulting kernel (certain, by the GPU's own report): reads" in result.stderr
    (log,) = guard.log_files()
    dump = log.with_suffix(".cudacore")
    assert dump.stat().st_mode & 0o777 == 0o600
    for path in (log, dump, guard.logs):
        fault = fault_in(guard.report(path))
        assert fault["certain"] and fault["aborts"] and fault["dump"] == str(dump)
        assert kernels(fault) == ["reads"]
    assert guard.cli("report", "--html", guard.folder / "page.html", dump).returncode == 1


def test_run_prints_that_verdict_once(guard):
    program = guard.scenario("gpu_reports_cuda")
    command = guard.simulated(guard.command, "run", "--coredump", "--", program, "graph")
    result = guard.execute(command, **PACED)
    assert result.stderr.count("(certain, by the GPU's own report): shifted") == 1
    assert "vanished" not in result.stderr


def test_a_launch_whose_warp_has_ended_may_have_seemed_finished(guard):
    crash(guard, "planted", GPUGUARD_COREDUMP=1, SIMGPU_FAULT="shifted")
    fault = fault_in(guard.report())
    assert fault["kernel_certain"] and not fault["certain"]
    assert kernels(fault) == ["shifted"]


def test_an_armed_dump_leaves_healthy_work_and_other_aborts_alone(guard):
    result = crash(guard, "planted", GPUGUARD_COREDUMP=1)
    assert (result.returncode, result.stdout, result.stderr) == (0, "0 0\n", "")
    script = "import ctypes, os; ctypes.CDLL('libcuda.so.1').cuInit(0); os.abort()"
    result = guard.run("/usr/bin/python3", "-c", script, GPUGUARD_COREDUMP=1)
    assert (result.returncode, result.stderr) == (-signal.SIGABRT, "")
    assert not list(guard.logs.glob("*.cudacore"))


@pytest.mark.parametrize(
    ("variable", "value", "reason"),
    [("SIMGPU_MPS", 1, "MPS"), ("CUDA_ENABLE_COREDUMP_ON_EXCEPTION", 0, "is set")],
)
def test_where_no_dump_can_be_armed_the_program_gets_its_error(guard, variable, value, reason):
    result = crash(guard, "misaligned", GPUGUARD_COREDUMP=1, **{variable: value})
    assert result.stdout == "716 716\n"
    assert result.stderr.count("arms no dump") == 1
    assert reason in result.stderr.splitlines()[0]


@pytest.mark.parametrize("flags", ["", "skip_abort"])
def test_the_users_own_dump_finds_its_log(guard, flags):
    dump = guard.folder / "core"
    own = {"CUDA_ENABLE_COREDUMP_ON_EXCEPTION": 1, "CUDA_COREDUMP_GENERATION_FLAGS": flags}
    crash(guard, "planted")
    crash(guard, "freed", CUDA_COREDUMP_FILE=dump, **own)
    crash(guard, "planted")
    report = guard.report(dump)
    assert report["processes"][0]["log"] == str(guard.log_files()[1])
    fault = fault_in(report)
    assert kernels(fault) == ["reads"]
    assert fault["certain"] == (flags == "")
    guard.log_files()[1].unlink()
    assert guard.report(dump)["processes"][0]["log"] is None


@pytest.mark.parametrize("setting", ["CUDA_ENABLE_COREDUMP_ON_EXCEPTION", "GPUGUARD_COREDUMP"])
def test_run_gives_the_verdict_from_a_dump_that_the_user_has_placed(guard, setting):
    own = {setting: 1, "CUDA_COREDUMP_FILE": guard.folder / "core_%h.%p.%t"} | PACED
    command = [guard.command, "run", "--", guard.scenario("gpu_reports_cuda"), "freed"]
    result = guard.run(*command, LD_PRELOAD="", **own)
    assert "Faulting kernel (certain, by the GPU's own report): reads" in result.stderr
    assert result.stderr.count("gpuguard: ") == 1
    assert "run gpuguard report DUMP" in guard.cli("report").stdout


@pytest.mark.parametrize("name", ["core", "core_%h.%p.%t.dump"])
def test_the_preload_gives_the_verdict_wherever_its_dump_is_sent(guard, name):
    result = crash(guard, "freed", GPUGUARD_COREDUMP=1, CUDA_COREDUMP_FILE=guard.folder / name)
    (dump,) = guard.folder.glob("core*")
    assert "Faulting kernel (certain, by the GPU's own report): reads" in result.stderr
    assert f"Core dump: {dump}\n" in result.stderr
    assert (result.returncode, dump.stat().st_mode & 0o777) == (-signal.SIGABRT, 0o600)


def test_an_abort_is_not_explained_by_the_dump_of_another_process(guard):
    dump = guard.folder / "core"
    crash(guard, "freed", GPUGUARD_COREDUMP=1, CUDA_COREDUMP_FILE=dump)
    code = (
        f"import ctypes, os; ctypes.CDLL('libcuda.so.1').cuInit(0); os.utime('{dump}'); os.abort()"
    )
    result = guard.run(sys.executable, "-c", code, GPUGUARD_COREDUMP=1, CUDA_COREDUMP_FILE=dump)
    assert (result.returncode, result.stderr) == (-signal.SIGABRT, "")


def test_a_dump_of_another_kernel_does_not_overrule_the_first_fault(guard):
    crash(guard, "freed", GPUGUARD_COREDUMP=1, CUDA_COREDUMP_GENERATION_FLAGS="skip_abort")
    crash(guard, "misaligned", GPUGUARD_COREDUMP=1, CUDA_COREDUMP_GENERATION_FLAGS="skip_abort")
    other, own = (log.with_suffix(".cudacore") for log in guard.log_files())
    other.replace(own)
    assert set(kernels(fault_in(guard.report(guard.log_files()[1])))) == {"shifted"}


def test_no_dump_is_armed_without_the_library_that_writes_it(guard):
    libraries = guard.folder / "libraries"
    libraries.mkdir()
    for library in (guard.build / "tests/sim/lib").glob("lib*.so*"):
        if "debugger" not in library.name:
            (libraries / library.name).symlink_to(library)
    program = guard.scenario("gpu_reports_cuda")
    result = guard.run(
        "env", f"LD_LIBRARY_PATH={libraries}", program, "misaligned", GPUGUARD_COREDUMP=1, **PACED
    )
    assert result.stdout == "716 716\n"
    assert result.stderr.count("arms no dump, since libcudadebugger.so.1") == 1


@pytest.mark.downloads
@pytest.mark.parametrize("mode", ["freed", "misaligned", "graph", "planted"])
def test_cuda_gdb_reads_the_simulators_dumps_as_we_do(guard, mode):
    dump = guard.folder / "core"
    planted = {"SIMGPU_FAULT": "shifted"} if mode == "planted" else {}
    crash(guard, mode, CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1, CUDA_COREDUMP_FILE=dump, **planted)
    guard.log_files()[0].unlink()
    fault = fault_in(guard.report(dump))
    debugger = guard.downloads / "cuda-gdb/bin/cuda-gdb"
    theirs = guard.execute([debugger, "-nx", "-batch", "-ex", f"target cudacore {dump}"]).stdout

    exception = {"illegal-address": "Illegal Address", "misaligned-address": "Misaligned Address"}
    assert f"CUDA Exception: Warp {exception[fault['exception']]}" in theirs
    (place,) = re.findall(r"triggered at PC 0x(\w+) +(\w+)", theirs)
    assert place[1] == kernels(fault)[0]
    assert int(place[0], 16) % 0x100 == fault["kernel_offset"]
    focus = re.findall(r"block \((\d+),(\d+),(\d+)\), thread", theirs)
    assert [list(map(int, block)) for block in focus] == [fault["block"]] * (mode != "planted")


def test_a_dump_goes_with_its_log(guard):
    crash(guard, "freed", GPUGUARD_COREDUMP=1)
    assert list(guard.logs.glob("*.cudacore"))
    crash(guard, "planted", GPUGUARD_KEEP=0)
    assert not list(guard.logs.glob("*.cudacore"))
