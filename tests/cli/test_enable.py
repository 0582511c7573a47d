"""From Python with no preload: gpuguard.enable(), pytest --gpuguard and %load_ext gpuguard."""

import json
import re
import subprocess
import sys
import textwrap
from pathlib import Path
from xml.etree import ElementTree

import pytest
from conftest import ROOT, Guard
from live_support import PACKAGE, start_fixture  # noqa: F401

NOTEBOOK_PYTHON = Guard.downloads / "notebook/bin/python"
PYTESTS = [sys.executable, pytest.param(NOTEBOOK_PYTHON, marks=pytest.mark.downloads)]

GPU = """
import ctypes
import sys

driver = ctypes.CDLL("libcuda.so.1")
context, module = ctypes.c_void_p(), ctypes.c_void_p()

def check(code):
    if code:
        text = ctypes.c_char_p()
        driver.cuGetErrorString(code, ctypes.byref(text))
        raise RuntimeError(text.value.decode())

def launch(name):
    if not context:
        driver.cuInit(0)
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        driver.cuCtxSetCurrent(context)
        driver.cuModuleLoadData(ctypes.byref(module), b"a module")
    kernel = ctypes.c_void_p()
    check(driver.cuModuleGetFunction(ctypes.byref(kernel), module, name.encode()))
    check(driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None))

def wait():
    check(driver.cuCtxSynchronize())
"""

SUITE = """
import pytest
from gpu import *

def test_good():
    launch("good")

def test_short_of_memory():
    assert driver.cuMemAlloc_v2(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(1 << 50)) == 2

def test_culprit():
    launch("bad")
    %s

def test_innocent():
    launch("good"), wait()

def test_broken():
    assert 1 + 1 == 3

def test_on_the_cpu():
    pass
"""

LINKED = """
int cuInit(unsigned), cuDevicePrimaryCtxRetain(void**, int), cuCtxSetCurrent(void*);
int cuMemAlloc_v2(void**, long);
int allocate(long bytes) {
  void *context, *block;
  cuInit(0), cuDevicePrimaryCtxRetain(&context, 0), cuCtxSetCurrent(context);
  return cuMemAlloc_v2(&block, bytes);
}
"""

KEEPER = """
#include <dlfcn.h>
#include <stdlib.h>
typedef int (*Launch)(void*, int, int, int, int, int, int, int, void*, void*, void*);
static Launch variable, *kept;
void keep(int on_heap) {
  kept = on_heap ? malloc(sizeof *kept) : &variable;
  *kept = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuLaunchKernel");
}
int launch(void* kernel) { return (*kept)(kernel, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0); }
"""

HIP = """
#include <hip/hip_runtime.h>
#include <cstdio>
__global__ void bad() {}
extern "C" void run() {
  bad<<<1, 1>>>();
  std::puts(hipGetErrorString(hipDeviceSynchronize()));
}
"""


def install(folder):
    """Lays the package out as pip does, with the entry points of pyproject.toml."""
    package = folder / "gpuguard"
    (package / "lib").mkdir(parents=True)
    for file in PACKAGE.glob("gpuguard/*.py"):
        (package / file.name).write_bytes(file.read_bytes())
    for file in ("libgpuguard.so", "gpuguard"):
        (package / "lib" / file).symlink_to(Path(Guard.command).with_name(file))
    entry = re.search(r"(pytest11\]\n.*)", (ROOT / "pyproject.toml").read_text())[1]
    metadata = folder / "gpuguard-0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: gpuguard\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text("[" + entry.replace('"', ""))
    (folder / "gpu.py").write_text(GPU)
    return folder


@pytest.fixture
def bare(guard, monkeypatch):
    """Runs a command with the package installed, and no preload. Kernels named bad* fault."""
    monkeypatch.chdir(guard.folder)
    defaults = {"PYTHONPATH": install(guard.folder / "site"), "SIMGPU_FAULT": "bad*"}

    def run(*command, **variables):
        # With this set, ipykernel would not pass on what is written to descriptor 2.
        words = ["env", "-u", "PYTEST_CURRENT_TEST", *command]
        return guard.run(*words, LD_PRELOAD="", **(defaults | {"SIMGPU_PACE": 0} | variables))

    return run


def python(code):
    return [sys.executable, "-c", "import gpuguard\n" + textwrap.dedent(code)]


def test_enable_sees_functions_that_ctypes_had_fetched(guard, bare):
    result = bare(
        *python("""
            import gpu
            gpu.driver.cuLaunchKernel, gpu.driver.cuModuleGetFunction, gpu.driver.cuCtxSynchronize
            gpuguard.enable()
            gpu.launch("bad"), gpu.wait()
        """)
    )
    assert "Faulting kernel (certain, nothing else was unfinished): bad" in result.stderr


@pytest.mark.parametrize("keeper", ["heap", "variable"])
def test_a_launch_function_that_native_code_has_kept_accuses_no_other_kernel(guard, bare, keeper):
    Path("keeper.c").write_text(KEEPER)
    subprocess.run(["gcc", "-shared", "-fPIC", "keeper.c", "-o", "keeper.so"], check=True)
    result = bare(
        *python(f"""
            import ctypes, gpu
            keeper = ctypes.CDLL("./keeper.so")
            keeper.keep({keeper == "heap"})
            gpuguard.enable()
            gpu.launch("good")
            kernel = ctypes.c_void_p()
            gpu.driver.cuModuleGetFunction(ctypes.byref(kernel), gpu.module, b"bad")
            keeper.launch(kernel)
            gpu.wait()
        """)
    )
    (process,) = guard.report()["processes"]
    (fault,) = process["findings"]
    kernels = sorted(suspect["kernel"] for suspect in fault["suspects"])
    assert not fault["certain"], result.stderr
    if keeper == "heap":
        assert kernels == ["good"]
        assert process["notices"] == [
            "cuLaunchKernel was fetched before gpuguard.enable(); calls through it are not recorded"
        ]
    else:
        assert (kernels, process["notices"]) == (["bad", "good"], [])


def test_enable_gives_the_verdict_and_serves_earlier_callbacks_and_blocks(guard, bare):
    result = bare(
        *python("""
            import gpu, os
            gpuguard.on_finding(lambda finding: print(finding.kernel, flush=True))
            with gpuguard.label("begun before"):
                print(gpuguard.is_active(), gpuguard.enable(), gpuguard.enable())
            gpu.launch("bad")
            try:
                gpu.wait()
            finally:
                os._exit(7)
        """)
    )
    assert result.stdout == "False True True\nbad\n"
    assert "Faulting kernel (certain" in result.stderr
    (process,) = guard.report()["processes"]
    assert (process["exit_status"], process["notices"]) == (7, [])


@pytest.mark.parametrize("binding", ["now", "lazy"])
def test_libraries_are_seen_whether_they_came_before_or_after(guard, bare, binding):
    Path("linked.c").write_text(LINKED)
    driver = guard.build / "tests/sim/lib/libcuda.so.1"
    for name in ("before.so", "after.so"):
        build = ["gcc", "-shared", "-fPIC", f"-Wl,-z,{binding}", "linked.c", driver, "-o", name]
        subprocess.run(build, check=True)
    result = bare(
        *python(f"""
            import ctypes, os
            dlopen = ctypes.CDLL(None).dlopen
            dlopen(b"libcuda.so.1", os.RTLD_GLOBAL | os.RTLD_NOW)
            dlopen(b"./before.so", os.RTLD_{binding.upper()})
            gpuguard.enable()
            ctypes.CDLL("./before.so").allocate(1000)
            ctypes.CDLL("./after.so").allocate(2000)
            ctypes.CDLL(None).cuMemAlloc_v2(ctypes.byref(ctypes.c_void_p()), 3000)
        """)
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert [event["bytes"] for event in guard.events("--kind", "alloc")] == [1000, 2000, 3000]


def test_a_runtime_that_has_counted_the_gpus_is_seen_from_beneath(guard, bare):
    result = bare(
        *python("""
            import ctypes
            runtime = ctypes.CDLL("libcudart.so.12")
            address = ctypes.cast(runtime.cudaMalloc, ctypes.c_void_p).value
            unseen_malloc = type(runtime.cudaMalloc)(address)  # As native code would keep it.
            runtime.cudaGetDeviceCount(ctypes.byref(ctypes.c_int()))
            print(gpuguard.enable(), unseen_malloc(ctypes.byref(ctypes.c_void_p()), 1000))
        """)
    )
    assert (result.stdout, result.stderr) == ("True 0\n", "")
    assert [event["api"] for event in guard.events("--kind", "alloc")] == ["cuMemAlloc_v2"]


def test_hip_kernels_that_were_registered_before_are_named(guard, bare):
    Path("work.hip").write_text(HIP)
    build = [
        "hipcc",
        "--offload-arch=gfx1030",
        "-g",
        "-shared",
        "-fPIC",
        "work.hip",
        "-o",
        "work.so",
    ]
    subprocess.run(["env", "HIP_PLATFORM=amd", *build], check=True)
    code = "import ctypes; work = ctypes.CDLL('./work.so'); %s; work.run()"
    result = bare(
        *python(code % "gpuguard.enable()"), GPUGUARD_HIP_FAULT="error", GPUGUARD_SYNC="bad"
    )
    assert re.search(r"\[gpuguard: faulting kernel bad, launched at .*; log: ", result.stdout)
    assert "certain, by sync mode" in result.stderr
    late = bare(*python(code % "work.run(); gpuguard.enable()"), SIMGPU_FAULT="none")
    assert "too late, since this process has already started ROCm" in late.stderr


def test_too_late_says_what_to_do_and_changes_nothing(guard, bare):
    result = bare(*python("import gpu; gpu.launch('a'); print(gpuguard.enable()); gpu.wait()"))
    assert (result.returncode, result.stdout, guard.log_files()) == (0, "False\n", [])
    for words in ("RuntimeWarning", "too late", "before the first GPU use", "gpuguard run"):
        assert words in result.stderr


def test_enable_obeys_the_main_switch(bare):
    result = bare(*python("print(gpuguard.enable())"), GPUGUARD=0)
    assert (result.stdout, result.stderr) == ("False\n", "")


def test_enable_under_the_preload_changes_nothing(guard, start):
    assert start()("[gpuguard.enable(), os.environ['LD_PRELOAD']]") == [True, guard.preload]


def test_children_are_guarded_from_any_folder(guard, bare):
    result = bare(
        *python("""
            import os, subprocess, sys
            gpuguard.enable()
            subprocess.run([sys.executable, "-c", "import gpu; gpu.launch('spawned'); gpu.wait()"])
            if os.fork() == 0:
                import gpu
                gpu.launch("forked"), gpu.wait(), os._exit(0)
            os.wait()
        """),
        PYTHONPATH=install(guard.folder / "my site"),
        TMPDIR=guard.folder,
    )
    assert result.stderr == ""
    kernels = [
        event["kernel"]
        for log in guard.log_files()
        for event in guard.events(log)
        if "kernel" in event
    ]
    assert sorted(kernels) == ["forked", "spawned"]


@pytest.mark.downloads
def test_pytorchs_exception_names_the_kernel_after_a_late_enable(guard, bare):
    code = f"""
        import runpy, torch
        assert torch.cuda.is_available() and gpuguard.enable()
        runpy.run_path("{ROOT}/docs/examples/train.py", run_name="__main__")
    """
    settings = {"SIMGPU_FAULT": "*GeluCUDAKernel*", "GPUGUARD_SYNC": "*GeluCUDAKernel*"}
    result = bare(guard.python, *python(code)[1:], **settings)
    assert re.search(
        r"Error: CUDA error: an illegal memory access was encountered \[gpuguard: faulting kernel "
        rf".*Gelu.*, launched at train.py:18 in forward \(.*\); log: {guard.log_files()[0]}\]\n",
        result.stderr,
    )
    assert guard.report()["processes"][0]["notices"] == []
    assert all(event["kernel"] for event in guard.events("--kind", "launch"))


@pytest.mark.downloads
def test_tensors_are_followed_after_a_late_enable_and_a_fatal_oom_is_told_once(bare):
    code = """
        import torch
        gpuguard.enable()
        gpuguard.on_finding(lambda finding: print(finding.details["holders"][0]["bytes"]))
        held = torch.empty(4096, dtype=torch.uint8, device="cuda")
        torch.empty(1 << 40, device="cuda")
    """
    result = bare(Guard.python, *python(code)[1:], GPUGUARD_FORMAT="json")
    assert (result.returncode, result.stdout) == (1, "4096\n")
    assert result.stderr.count('{"source":"gpuguard"') == 1


def run_suite(bare, python, ending, *flags):
    Path("test_suite.py").write_text(SUITE % ending)
    result = bare(python, "-m", "pytest", "--junitxml=junit.xml", "test_suite.py", *flags)
    cases = ElementTree.parse("junit.xml").iter("testcase")
    return result, {case.get("name"): case[0] for case in cases if len(case)}


@pytest.mark.parametrize("python", PYTESTS, ids=["system", "pinned"])
@pytest.mark.parametrize("ending", ["", "wait()", "assert False"])
def test_pytest_fails_the_test_that_launched_the_culprit(bare, python, ending):
    result, cases = run_suite(bare, python, ending, "--gpuguard")
    assert result.returncode == 1
    assert {name: case.tag for name, case in cases.items()} == {
        "test_culprit": "failure",
        "test_innocent": "skipped",
        "test_broken": "failure",
    }
    assert "faulting kernel bad, launched at gpu.py:" in cases["test_culprit"].get("message")
    assert "test_suite.py:12 in test_culprit" in cases["test_culprit"].text
    assert "test_suite.py::test_culprit" in cases["test_innocent"].get("message")
    assert "gpuguard" not in cases["test_broken"].text


@pytest.mark.downloads
def test_pytest_does_so_in_a_worker_of_xdist(bare):
    _, cases = run_suite(bare, NOTEBOOK_PYTHON, "", "--gpuguard", "-n", "1")
    assert "faulting kernel bad" in cases["test_culprit"].get("message")


def outcomes(bare, suite, **variables):
    Path("test_more.py").write_text("import pytest, unittest\nfrom gpu import *\n" + suite)
    options = ["-p", "no:cacheprovider", "--gpuguard", "--junitxml=junit.xml", "test_more.py"]
    bare(sys.executable, "-m", "pytest", *options, **variables)
    cases = ElementTree.parse("junit.xml").iter("testcase")
    return [[part.tag for part in case] for case in cases]


@pytest.mark.parametrize(
    "culprit",
    [
        "@pytest.mark.xfail\ndef test_culprit(): launch('bad')",
        "class Test(unittest.TestCase):\n def test_it(self): launch('bad'), self.skipTest('')",
        "@pytest.fixture(autouse=True)\ndef waits(): yield; wait()\ndef test_it(): launch('bad')",
    ],
    ids=["xfail", "skip", "teardown"],
)
@pytest.mark.parametrize("verbosity", ["warn", "quiet"])
def test_pytest_lets_no_fault_pass_and_blames_no_later_test(bare, culprit, verbosity):
    suite = f"{culprit}\ndef test_innocent(): launch('good'), wait()"
    assert outcomes(bare, suite, GPUGUARD_VERBOSITY=verbosity) == [["failure"], ["skipped"]]


def test_pytest_fails_each_repeat_of_a_checks_finding(bare):
    suite = """
@pytest.mark.parametrize("size", [2000, 2000, 1000, 2000])
def test_sets(size):
    launch("good")
    driver.cuMemAlloc_v2(ctypes.byref(block := ctypes.c_void_p()), 1000)
    driver.cuMemsetD8_v2(block, 0, size)
"""
    assert outcomes(bare, suite, GPUGUARD_CHECK="args") == [["failure"]] * 2 + [[], ["failure"]]


def test_pytest_blames_no_test_for_a_fault_at_import(bare):
    result, cases = run_suite(bare, sys.executable, "\nlaunch('bad_import')", "--gpuguard")
    assert result.returncode == 2
    assert "bad_import" in cases["test_suite"].text


def test_without_its_flag_the_plugin_loads_and_changes_nothing(guard, bare):
    unchanged = """
def test_unchanged():
    import os
    assert not os.environ["LD_PRELOAD"] and "libgpuguard" not in open("/proc/self/maps").read()
    assert [name for name in sys.modules if "gpuguard." in name] == ["gpuguard.pytest_plugin"]
"""
    _, cases = run_suite(bare, sys.executable, unchanged)
    assert (sorted(cases), guard.log_files()) == (["test_broken", "test_innocent"], [])


def run_notebook(guard, bare, *cells):
    folders = dict.fromkeys(("IPYTHONDIR", "JUPYTER_DATA_DIR"), guard.folder)
    result = bare(NOTEBOOK_PYTHON, ROOT / "tests/cli/notebook.py", *cells, **folders)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.downloads
def test_a_notebook_is_told_the_cell_that_launched_the_culprit(guard, bare):
    cells = [
        "%load_ext gpuguard",
        "%reload_ext gpuguard\nfrom gpu import *",
        "launch('bad')",
        "wait()",
    ]
    shown = run_notebook(guard, bare, *cells, "import time; time.sleep(0.5)")
    assert shown[:3] == ["", "", ""]
    assert re.search(r'\[gpuguard: faulting kernel bad, .* during "In \[3\]"', shown[3])
    assert "".join(shown).count("Faulting kernel (certain") == 1


@pytest.mark.downloads
def test_a_notebook_that_is_too_late_is_told_to_restart(guard, bare):
    shown = run_notebook(guard, bare, "import gpu; gpu.launch('a')", "%load_ext gpuguard")
    assert "restart the kernel" in shown[1]
