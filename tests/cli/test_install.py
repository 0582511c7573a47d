"""Each way of installing, used from outside the checkout."""

import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from conftest import Guard

BUILD = Path(Guard.command).parent
TOOLCHAIN = Guard.downloads / "wheel-toolchain"
TRIPLE = f"{platform.machine()}-conda-linux-gnu"

CATCHES = """
#include <gpuguard/gpuguard.h>
#include <cstdio>
extern "C" int cudaMalloc(void**, size_t);
int main() {
  void* block = nullptr;
  try {
    cudaMalloc(&block, size_t{1} << 45);
  } catch (const gpuguard::OutOfMemory& error) {
    std::printf("caught %s, then %d\\n", error.api(), cudaMalloc(&block, 64));
  }
}
"""

# As on a machine with only a compiler. The mounts end with the command.
WITHOUT_HEADERS = """
for name in spdlog fmt CLI nlohmann elfutils; do mount -t tmpfs none /usr/include/$name; done
exec "$@"
"""


def check(*command, cwd=None, **variables):
    result = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in variables.items()},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def pip_install(version, folder, *arguments, prefix=(), **variables):
    """Into a new environment that has nothing else. Returns its bin folder."""
    python = Guard.downloads / "pythons" / version / "bin/python"
    check(python, "-m", "venv", "--without-pip", folder)
    pip = [*prefix, python, "-m", "pip", "--python", folder / "bin/python"]
    check(*pip, "install", *arguments, cwd=folder, **variables)
    return folder / "bin"


@pytest.fixture(scope="module")
def wheel():
    """The one that scripts/test --all has built."""
    (built,) = (Guard.build / "dist").glob("*.whl")
    return built


@pytest.fixture(scope="module")
def from_wheel(wheel, tmp_path_factory):
    return pip_install("3.11", tmp_path_factory.mktemp("wheel"), "--no-index", wheel)


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    git = ["git", f"--git-dir={source}/.git", f"--work-tree={Guard.root}"]
    check("git", "init", source)
    check(*git, "add", "--all")
    check(*git, "-c", "user.name=test", "-c", "user.email=test@invalid", "commit", "-m", "Test")
    may_mount = subprocess.run(["unshare", "-m", "true"], check=False).returncode == 0
    installed = pip_install(
        "3.13",
        tmp_path_factory.mktemp("git"),
        f"git+file://{source}",
        # Only to save time.
        *[f"-Csetup-args=-D{option}" for option in ("unity=on", "unity_size=20")],
        f"-Ccompile-args=-j{os.cpu_count()}",
        CXX=shlex.join([sys.executable, str(Guard.root / "scripts/lib/unity.py"), "c++"]),
        CXXFLAGS="-flto=auto",  # As distributions build packages.
        prefix=["unshare", "-m", "sh", "-ec", WITHOUT_HEADERS, "sh"] if may_mount else [],
    )
    shutil.rmtree(source)
    return installed


@pytest.fixture(scope="module")
def from_meson(tmp_path_factory):
    root = tmp_path_factory.mktemp("meson")
    check("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", root)
    return next(root.glob("**/bin/gpuguard")).parent


BY_PIP = [
    pytest.param("from_wheel", marks=pytest.mark.downloads),
    pytest.param("from_git", marks=pytest.mark.slow),
]


@pytest.fixture(params=["from_meson", *BY_PIP])
def command(request, guard, monkeypatch):
    monkeypatch.chdir(guard.folder)
    return request.getfixturevalue(request.param) / "gpuguard"


by_pip = pytest.mark.parametrize("command", BY_PIP, indirect=True)


def path_from(command, flag):
    path = Path(check(command, flag).strip())
    assert command.parent.parent in path.parents
    return path


def test_an_allocation_failure_is_caught_through_the_installed_header(guard, command):
    Path("app.cpp").write_text(CATCHES)
    runtime = guard.downloads / "toolkits/cuda13/lib/libcudart.so.13"
    check("g++", "-g", "app.cpp", "-o", "app", "-I", path_from(command, "--include-path"), runtime)
    result = guard.run("./app", LD_PRELOAD=path_from(command, "--library-path"))
    assert result.stdout == "caught cudaMalloc, then 0\n"
    assert "app.cpp:8" in result.stderr


def test_a_faulting_kernel_is_named_with_its_source_line(guard, command):
    program = guard.scenario("out_of_bounds_cuda")
    verdict = guard.execute(guard.simulated(command, "run", "--sync", "--", program)).stderr
    for text in (verdict, guard.execute([command, "report"]).stdout):
        assert "Faulting kernel (certain, by sync mode): scatter<float>" in text
        assert "out_of_bounds.cu:21 in Step" in text


def test_doctor_and_selftest_pass(guard, command):
    for subcommand in (["doctor"], ["selftest", "--yes", "--vendor", "cuda"]):
        result = guard.execute(guard.simulated(command, *subcommand), timeout=600)
        assert result.returncode == 0, result.stdout + result.stderr


def test_the_relink_archive_is_there(command):
    assert command.parent.parent in Path(check(command, "--relink-flags").split()[-1]).parents


def test_a_cmake_cuda_project_gets_the_header_and_the_relink(guard, command):
    variables = {
        "gpuguard_DIR": path_from(command, "--cmake-path"),
        "GPUGUARD_COMMAND": command,
        "CMAKE_CUDA_COMPILER": guard.downloads / "toolkits/cuda13/bin/nvcc",
        "CMAKE_CUDA_ARCHITECTURES": 80,
        "SIMULATED": guard.build / "tests/sim/lib/libcudart_static.a",
    }
    options = [f"-D{name}={value}" for name, value in variables.items()]
    check("cmake", "-GNinja", "-S", guard.root / "tests/cli/cmake_project", "-B", "out", *options)
    check("cmake", "--build", "out")
    library = Path("out/preload").read_text()
    assert Path(library) == path_from(command, "--library-path")
    assert guard.run("out/plain", LD_PRELOAD=library).stdout == "returned 2\n"
    for program in ("out/by_target", "out/by_flags"):
        assert guard.run(program, LD_PRELOAD=library).stdout == "caught cudaMalloc\n"
        assert guard.run(program, LD_PRELOAD="").stdout == "returned 2\n"
    for program in ("out/real_by_target", "out/real_by_flags"):
        assert "and relinked" in guard.execute([command, "doctor", program]).stdout


def test_cmake_finds_the_package_by_its_prefix_and_version(guard, command):
    folder = path_from(command, "--cmake-path")
    prefix = next(one for one in folder.parents if (one / "include/gpuguard").is_dir())
    for version, found in (("0.1", True), ("99", False), ("0.0.1...<0.1", False)):
        Path("CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.19)\nproject(app NONE)\n"
            f"set(CMAKE_LIBRARY_ARCHITECTURE {platform.machine()}-linux-gnu)\n"
            f"find_package(gpuguard {version} REQUIRED)\n"
        )
        result = guard.execute(["cmake", "-GNinja", "-B", version, f"-DCMAKE_PREFIX_PATH={prefix}"])
        assert (result.returncode == 0) == found, result.stderr


@by_pip
@pytest.mark.parametrize("hosts_own", ["", "libelf.so.1:libdw.so.1:libz.so.1"])
def test_only_the_bundled_libraries_are_used(guard, command, hosts_own):
    library = path_from(command, "--library-path")
    trace = [f"LD_DEBUG_OUTPUT={guard.folder}/trace", "LD_DEBUG=files,bindings"]
    program = [
        "env",
        *trace,
        f"LD_PRELOAD={hosts_own}:{library}",
        guard.scenario("out_of_bounds_cuda"),
    ]
    result = guard.run(*program, LD_PRELOAD="", GPUGUARD_VERBOSITY="info")
    assert "out_of_bounds.cu:21 in Step" in result.stderr
    text = "".join(file.read_text() for file in guard.folder.glob("trace.*"))
    for name in ("dw", "elf"):
        assert f"calling init: {library.parent}/libgpuguard-{name}.so" in text
    assert bool(re.search(r"calling init: .*/lib(dw|elf)\.so", text)) == bool(hosts_own)
    bound_to = set(re.findall(r"binding file \S+/libgpuguard-\S+ \S+ to \S*/(\S+)", text))
    assert "libgpuguard-elf.so" in bound_to
    assert not bound_to & set(hosts_own.split(":"))
    assert check(command, "doctor").count("(bundled)") == 1


@by_pip
def test_the_library_needs_only_glibc_and_the_rest_has_its_licences(command):
    library = path_from(command, "--library-path")
    for file in (library, library.with_name("gpuguard")):
        dynamic = check("readelf", "--dynamic", file)
        assert "PATH)" not in dynamic
        needed = set(re.findall(r"Shared library: \[(lib\w+)", dynamic))
        assert {"libc"} <= needed <= {"libc", "libdl", "libm", "libpthread", "librt"}
    licences = library.parents[1] / "licenses"
    notice = (licences / "NOTICE").read_text().lower()
    for name in ("elf", "lzma", "bz", "zlib", "spdlog", "fmt", "cli11", "nlohmann"):
        assert name in notice
    for package in re.findall(r"^([\w.-]+): ", notice, re.MULTILINE):
        assert any((licences / package).iterdir())
    texts = "".join(file.read_text() for file in licences.glob("*/*"))
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in texts


@by_pip
def test_the_launcher_leaves_no_trace_in_the_job(guard, command):
    job = ["sh", "-c", "grep ^SigIgn /proc/self/status; env | grep -v -e LD_PRELOAD -e ROSTER"]
    bare = ["env", "-i", "PATH=/usr/bin"]
    assert check(*bare, command, "run", *job) == check(*bare, *job)


@pytest.mark.downloads
@pytest.mark.parametrize("version", ["3.8", "3.14t"])
def test_one_wheel_serves_every_python_in_any_folder(guard, wheel, version):
    python = pip_install(version, guard.folder / "my env", "--no-index", wheel) / "python"
    job = [python, "-c", "import gpuguard; print(gpuguard.is_active())"]
    assert check(*job) == "False\n"
    run = [python, "-m", "gpuguard", "run"]
    assert check(*run, *job, TMPDIR=guard.folder) == "True\n"
    # Through the link that stands in for a path with a space.
    program = guard.scenario("out_of_bounds_cuda")
    result = guard.execute(guard.simulated(*run, program), TMPDIR=guard.folder, LD_DEBUG="files")
    assert "out_of_bounds.cu:21" in result.stderr
    assert re.search(r"calling init: .*/my env/.*/libgpuguard-dw.so", result.stderr)


@pytest.mark.downloads
def test_the_wheel_is_manylinux_2_28_and_holds_only_the_product(wheel):
    assert wheel.name.endswith(f"-py3-none-manylinux_2_28_{platform.machine()}.whl")
    audit = " ".join(check(Guard.downloads / "wheel-tools/bin/auditwheel", "show", wheel).split())
    assert int(re.search(r'platform tag: "manylinux_2_(\d+)', audit)[1]) <= 28
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    assert "gpuguard/py.typed" in names
    assert {name.split("/")[0].split("-")[0] for name in names} == {"gpuguard"}
    assert not [name for name in names if re.search("sim|/test_|pycache", name)]


@pytest.mark.downloads
def test_the_wheel_works_on_glibc_2_28(guard, from_wheel):
    """With NVIDIA's real runtime, since the simulator is built for this machine's glibc."""
    library = path_from(from_wheel / "gpuguard", "--library-path")
    glibc = TOOLCHAIN / TRIPLE / "sysroot/lib64"
    runtime = guard.downloads / "toolkits/cuda12/lib"
    source, program = guard.folder / "app.c", guard.folder / "app"
    source.write_text("int cudaMalloc(void**, long);\nint main() { void* p; cudaMalloc(&p, 1); }")
    check(TOOLCHAIN / f"bin/{TRIPLE}-gcc", "-g", source, "-o", program, runtime / "libcudart.so.12")
    loader = [glibc / "ld-2.28.so", "--inhibit-cache", "--library-path", f"{glibc}:{runtime}"]
    settings = {"GPUGUARD_TRACE": "stderr", "GPUGUARD_VERBOSITY": "info"}
    result = guard.execute([*loader, program], LD_PRELOAD=library, **settings)
    assert re.search("cudaMalloc.*app.c:2", result.stderr)
    assert "app.c:2" in guard.execute([*loader, library.with_name("gpuguard"), "events"]).stdout


def test_a_build_that_cannot_get_the_headers_names_their_packages(guard):
    gather = [sys.executable, "-B", guard.root / "scripts/bundle/gather.py", guard.folder, ""]
    result = guard.execute(
        [*gather, "/usr/bin/g++", "-nostdinc", f"-I{guard.folder}"], PATH=guard.folder
    )
    assert result.returncode == 1
    for text in ("spdlog/logger.h", "CLI/CLI.hpp", "no apt", "libcli11-dev", "cli11-devel"):
        assert text in result.stderr
