#!/usr/bin/env python3
"""Usage: build.py SOURCE OUTPUT [G++ FLAG...]

Compiles the kernels of SOURCE for the host, into the twin library OUTPUT. The flags must make the
vendor's runtime header available, as in: -I TOOLKIT/include -include cuda_runtime.h
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
COMPILER = [
    os.environ.get("TWIN_CXX", "g++"),
    *("-std=c++20", "-w", "-fPIC", "-fvisibility=hidden", "-fvisibility-inlines-hidden"),
    *("-ffunction-sections", "-fdata-sections", f"-I{HERE.parents[2]}"),
]
# Without optimisation, each access in the source stays an access, and becomes a call.
INSTRUMENT = [
    *("-O0", "-g", "-fsanitize=kernel-address,alignment"),
    "--param=asan-instrumentation-with-call-threshold=0",
    *("--param=asan-stack=0", "--param=asan-globals=0"),
]
LINK = "-Wl,--gc-sections,-z,defs,--wrap=memcpy,--wrap=memset,--wrap=__assert_fail"


def run(*command: str | Path) -> str:
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{command[0]} failed while building a twin")
    return result.stdout


def as_host_code(source: Path) -> str:
    """Turns launches into plain calls, which instantiate the same templates. Lines stay put."""
    text = re.sub(
        r"<<<[^;]*?>>>(?=\s*\()", lambda launch: "\n" * launch[0].count("\n"), source.read_text()
    )
    return f'#include "{HERE}/device.h"\n#line 1 "{source}"\n{text}\n'


def address_of(signature: str) -> str:
    """An expression for the kernel with this demangled name, even if it is overloaded."""
    signature = signature.replace("(anonymous namespace)::", "").removeprefix("void ")
    if not signature.endswith(")"):
        return f"&::{signature}"
    depth = 0
    for start in reversed(range(len(signature))):
        depth += {")": 1, "(": -1}.get(signature[start], 0)
        if depth == 0:
            break
    return f"static_cast<void (*){signature[start:]}>(&::{signature[:start]})"


def table(assembly: str) -> str:
    names = sorted(set(re.findall(r'\.section\s+\.text\.(\w+),"\w*R', assembly)))
    signatures = run("c++filt", *names).splitlines() if names else []
    rows = "".join(
        f'gpuguard::sim::Adapter<{address_of(signature)}>::Entry("{name}"),\n'
        for name, signature in zip(names, signatures)
    )
    return (
        f'#include "{HERE}/entry.h"\n'
        "constinit const gpuguard::sim::TwinEntry gpuguard::sim::kTwinEntries[] =\n"
        f"{{{rows}{{}}}};\n"
    )


def build(source: Path, output: Path, flags: list[str], scratch: Path) -> None:
    code, kernels = scratch / "twin.cpp", scratch / "twin.o"
    compiler = [*COMPILER, f"-iquote{source.parent}", *flags]
    text = as_host_code(source)
    code.write_text(text)
    code.write_text(text + table(run(*compiler, "-S", "-o", "-", code)))
    run(*compiler, *INSTRUMENT, "-c", "-o", kernels, code)
    # The program's own constructors must not run a second time. With them gone, the linker drops
    # all host code.
    run("objcopy", "--remove-section=.init_array*", "--remove-section=.fini_array*", kernels)
    run(*COMPILER, "-O1", "-shared", LINK, "-o", output, kernels, HERE / "runtime.cpp")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        build(Path(sys.argv[1]).resolve(), Path(sys.argv[2]), sys.argv[3:], Path(folder))
