"""What the simulator cannot show of the self-test: its PTX, and its view of the vendors' calls."""

import re
import subprocess

import pytest

# Each parameter must be passed as the vendor's is. A pointer to a number must point to as many
# bytes; behind a void* lies a struct of base/vendor_abi.h, which tests/preload/abi compares.
COMPARE = """
#include <type_traits>
using Address = unsigned long;
using uint64_t = unsigned long;
using uint32_t = unsigned;
struct Dim3 { uint32_t x, y, z; };
template <class T> constexpr bool kIsWord = std::is_scalar_v<T> && !std::is_floating_point_v<T>;
template <class Ours, class Real> constexpr bool Fits() {
  using Pointee = std::remove_pointer_t<Ours>;
  if constexpr (std::is_pointer_v<Ours> && kIsWord<Pointee>) {
    return std::is_pointer_v<Real> && Fits<Pointee, std::remove_pointer_t<Real>>();
  } else {
    return sizeof(Ours) == sizeof(Real) && kIsWord<Ours> == kIsWord<Real>;
  }
}
template <class Status, class... Ours, class... Real>
constexpr bool Same(int (*)(Ours...), Status (*)(Real...)) {
  if constexpr (sizeof...(Ours) != sizeof...(Real)) return false;
  else return Fits<int, Status>() && (Fits<Ours, Real>() && ...);
}
"""


def rows_of(guard, table, column):
    text = (guard.root / "src/cli/selftest" / table).read_text()
    rows = re.findall(r'^CALL\(\w+, ((?:"\w*", )+)(\(.*\))\)$', text, re.MULTILINE)
    assert len(rows) == len(re.findall("^CALL", text, re.MULTILINE))
    named = [(re.findall(r'"(\w*)"', names)[column], parameters) for names, parameters in rows]
    return [row for row in named if row[0]]


def mismatches(header, flags, rows):
    # Read as C, since in C++ some names are overloaded or templates.
    as_c = [
        "gcc",
        "-E",
        "-P",
        "-D_Bool=bool",
        "-D_Alignas=alignas",
        *flags,
        "-include",
        header,
        "-xc",
        "-",
    ]
    source = subprocess.check_output(as_c, input="", text=True) + COMPARE
    for name, parameters in rows:
        source += f"static_assert(Same((int (*){parameters}) nullptr, "
        source += f'(decltype(&{name})) nullptr), "WRONG {name}");\n'
    command = ["g++", "-std=c++17", "-w", "-fsyntax-only", "-fpermissive", "-xc++", "-"]
    result = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    errors = re.findall(r"error: (.*)", result.stderr)
    return [error.removeprefix("static assertion failed: WRONG ") for error in errors]


@pytest.mark.parametrize("toolkit", ["cuda12", "cuda13"])
def test_calls_match_nvidias_headers(guard, toolkit):
    flags = ["-I", guard.downloads / "toolkits" / toolkit / "include"]
    older_forms = ["-D__CUDA_API_VERSION_INTERNAL"]
    assert mismatches("cuda.h", flags + older_forms, rows_of(guard, "calls.inc", 0)) == []
    assert mismatches("cuda_runtime_api.h", flags, rows_of(guard, "runtime_calls.inc", 0)) == []


def test_calls_match_amds_header_and_mistakes_are_caught(guard):
    wrong = [
        ("hipInit", "(unsigned, int)"),
        ("hipFree", "(unsigned)"),
        ("hipGetDeviceCount", "(size_t*)"),
    ]
    flags = ["-D__HIP_PLATFORM_AMD__"]
    found = mismatches("hip/hip_runtime_api.h", flags, rows_of(guard, "calls.inc", 1) + wrong)
    assert found == [name for name, _ in wrong]


def machine_code(ptxas, ptx, architecture, cubin):
    subprocess.run([ptxas, f"-arch={architecture}", "-Werror", ptx, "-o", cubin], check=True)
    sections = subprocess.check_output(["readelf", "-SW", cubin], stderr=subprocess.DEVNULL)
    image = cubin.read_bytes()
    found = re.findall(rb" \.text\.(\w+) +PROGBITS +\w+ (\w+) (\w+)", sections)
    return {name.decode(): image[int(at, 16) :][: int(size, 16)] for name, at, size in found}


def test_the_ptx_is_the_kernels_that_the_simulator_runs(guard):
    sources = guard.root / "src/cli/selftest"
    toolkits = guard.downloads / "toolkits"
    cubin, reference = guard.folder / "kernels.cubin", guard.folder / "reference.ptx"
    for_cuda = ["-D__builtin_trap=__trap", "-D__builtin_amdgcn_s_sleep(cycles)="]
    nvcc = [toolkits / "cuda13/bin/nvcc", "-x", "cu", "-ptx", "-arch=sm_75", *for_cuda]
    subprocess.run([*nvcc, sources / "kernels.hip", "-o", reference], check=True)
    names = set(re.findall(r'Kernel k\w+\{"(\w+)"', (sources / "gpu.h").read_text()))
    assert len(names) == 4

    ptxas = toolkits / "cuda13/bin/ptxas"
    for architecture in ("sm_75", "sm_80", "sm_90", "sm_100", "sm_120"):
        ours = machine_code(ptxas, sources / "kernels.ptx", architecture, cubin)
        assert set(ours) == names
        assert ours == machine_code(ptxas, reference, architecture, cubin), architecture
    for architecture in ("sm_50", "sm_60", "sm_70"):
        old = toolkits / "cuda12/bin/ptxas"
        assert set(machine_code(old, sources / "kernels.ptx", architecture, cubin)) == names
