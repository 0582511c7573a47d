import os
import re
import shutil
import sys

import pytest

ALLOCATES = "int cudaMalloc(void**, long); int main() { void* p; return cudaMalloc(&p, 1); }"


def row(result, subject):
    """The first line about the subject: its mark, and its text."""
    return re.search(rf"^(\w+) +{subject} +(.*)", result.stdout, re.MULTILINE).groups()


def build(guard, *flags, source=ALLOCATES):
    (guard.folder / "app.c").write_text(source)
    program = guard.folder / "app"
    result = guard.execute(["gcc", guard.folder / "app.c", "-o", program, *flags])
    assert result.returncode == 0, result.stderr
    return program


def nvidias_static_runtime(guard):
    return [guard.downloads / "toolkits/cuda13/lib/libcudart_static.a", "-lstdc++"]


def test_a_healthy_machine(guard):
    result = guard.execute(guard.simulated(guard.command, "doctor", sys.executable))
    assert result.returncode == 0, result.stdout
    assert "Nothing stands in gpuguard's way" in result.stdout
    assert os.path.samefile(row(result, "Library")[1].split()[0], guard.preload)
    for subject in ("Header", "libdw"):
        assert os.path.isfile(row(result, subject)[1])
    assert "libcuda.so.1" in row(result, "CUDA")[1]
    assert row(result, "Python")[0] == "ok"
    assert sys.version.split()[0] in row(result, "Python")[1]
    assert row(result, "Log folder")[1].startswith(str(guard.logs))
    assert list(guard.logs.iterdir()) == []


def test_settings_in_force_and_mistyped(guard):
    result = guard.cli("doctor", GPUGUARD_SYNC="*gemm*", GPUGUARD_OOM="maybe", GPUGUARD_SYNK=1)
    assert result.returncode == 1
    for text in ("GPUGUARD_SYNC='*gemm*'", "GPUGUARD_OOM=auto (default)", "2 problems found"):
        assert text in result.stdout
    assert "did you mean GPUGUARD_SYNC?" in result.stdout
    assert "switches gpuguard off" in guard.cli("doctor", GPUGUARD=0).stdout


def test_a_log_folder_that_cannot_be_made(guard):
    result = guard.cli("doctor", GPUGUARD_DIR="/dev/null/logs")
    assert result.returncode == 1
    assert row(result, "Log folder") == ("PROBLEM", "/dev/null/logs: Not a directory")


def test_missing_helpers_are_only_notes(guard):
    (guard.folder / "libdw.so.1").write_text("not a library")
    result = guard.cli("doctor", LD_LIBRARY_PATH=guard.folder, PATH=guard.folder)
    assert result.returncode == 0
    assert [row(result, name)[0] for name in ("libdw", "Python")] == ["note"] * 2


def test_a_library_that_does_not_load(guard):
    (guard.folder / "meson-private").mkdir()
    (guard.folder / "libgpuguard.so").write_text("not a library")
    result = guard.execute([shutil.copy(guard.command, guard.folder), "doctor"])
    assert result.returncode == 1
    assert row(result, "Library")[0] == "PROBLEM"


@pytest.mark.downloads
def test_a_python_that_cannot_be_read_and_one_with_pytorch(guard):
    old = guard.cli("doctor", guard.downloads / "pythons/3.8/bin/python")
    assert row(old, "Python")[1].endswith("call sites will be native only")
    assert re.search(r"has .*/libcudart.so.12", guard.cli("doctor", guard.python).stdout)


def test_a_shared_runtime(guard):
    result = guard.cli("doctor", guard.scenario("out_of_bounds_cuda"))
    assert re.fullmatch("shared: /.*/libcudart.so.13", row(result, "cudart")[1])


def test_nvidias_static_runtime(guard):
    program = build(guard, *nvidias_static_runtime(guard))
    status, text = row(guard.cli("doctor", program), "cudart")
    assert status == "ok"
    assert text.startswith(f"static in {program}, with symbols")


def test_a_stripped_static_runtime(guard):
    program = build(guard, *nvidias_static_runtime(guard), "-s")
    result = guard.cli("doctor", program)
    assert result.returncode == 0
    assert row(result, "cudart") == ("note", f"static in {program}, judging by its strings")
    assert "--relink-flags" in result.stdout


def test_the_relink_flags_do_what_the_advice_says(guard):
    flags = guard.cli("--relink-flags").stdout.split()
    program = build(guard, *flags, *nvidias_static_runtime(guard))
    assert "relinked" in row(guard.cli("doctor", program), "cudart")[1]
    guard.execute([guard.command, "run", program], CUDA_VISIBLE_DEVICES=-1)
    assert "cudaMalloc" in [event["api"] for event in guard.events()]


def test_nvcc_takes_the_relink_flags(guard):
    program = guard.folder / "app"
    (guard.folder / "app.c").write_text(ALLOCATES)
    toolkit = guard.downloads / "toolkits/cuda13"
    flags = guard.cli("--relink-flags").stdout.split()
    nvcc = [toolkit / "bin/nvcc", "--no-device-link", guard.folder / "app.c", "-o", program]
    assert guard.execute([*nvcc, *flags]).stderr == ""
    assert "relinked" in row(guard.cli("doctor", program), "cudart")[1]


def test_a_static_runtime_in_a_library_and_then_no_library(guard):
    source = ALLOCATES.replace("main", "solve")
    built = build(guard, "-shared", "-fPIC", *nvidias_static_runtime(guard), source=source)
    library = built.rename(guard.folder / "libsolve.so")
    said = f"static in {library}, with symbols, so failed allocations can throw"
    assert row(guard.cli("doctor", library), "cudart")[1] == said
    flags = [f"-L{guard.folder}", "-lsolve", "-Wl,-rpath,$ORIGIN"]
    program = build(guard, *flags, source="int solve(); int main() { return solve(); }")
    assert row(guard.cli("doctor", program), "cudart")[1] == said
    library.unlink()
    assert "the loader cannot find libsolve.so" in guard.cli("doctor", program).stdout


@pytest.mark.parametrize("flag", ["-static", "-static-pie"])
def test_a_program_that_ignores_preloads(guard, flag):
    result = guard.cli("doctor", build(guard, flag, source="int main() {}"))
    assert result.returncode == 1
    assert "linked statically" in row(result, "Program")[1]


def test_the_program_is_never_run(guard):
    source = '#include <stdio.h>\n__attribute__((constructor)) int main() { fopen(RAN, "w"); }'
    program = build(guard, f'-DRAN="{guard.folder}/ran"', source=source)
    assert row(guard.cli("doctor", program), "cudart")[1].startswith("none is linked in")
    assert not (guard.folder / "ran").exists()


def test_a_script_stands_for_its_interpreter(guard):
    script = guard.folder / "train"
    script.write_text(f"#!/usr/bin/env -S {sys.executable} -u\n")
    assert row(guard.cli("doctor", script), "Program")[1].startswith(
        f"a script for {sys.executable}"
    )


def test_what_is_no_program(guard):
    (guard.folder / "notes").write_text("text")
    for name, message in [
        ("no-such-program", "no such program"),
        (guard.folder / "notes", "not a program"),
        (guard.folder, "not a program"),
    ]:
        result = guard.cli("doctor", name)
        assert (result.returncode, result.stdout) == (2, "")
        assert message in result.stderr
