#!/usr/bin/env python3
"""Usage: generate.py KIND INPUT OUTPUT

Writes the C++ that follows from NVIDIA's files.

  driver TOOLKIT    the table behind cuGetProcAddress, error names, and stand-ins for all functions
  errors TOOLKIT    the runtime's error names
  exports LIBRARY   stand-ins for all that a real library exports
  names FILE        stand-ins for the names in a text file

A stand-in is weak, so that an implementation replaces it, and ends the process when it is called.
"""

import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

HEADER = '#include <cstdio>\n#include <cstdlib>\n#include "tests/sim/generated.h"\n'
# These have a header of their own, in another package. PyCUDA links to them.
PROFILER = ("cuProfilerInitialize", "cuProfilerStart", "cuProfilerStop")


def stand_ins(names: Iterable[str]) -> str:
    return (
        "[[noreturn]] static void Missing(const char* name) {\n"
        '  std::fprintf(stderr, "simulated GPU: %s is not implemented\\n", name);\n'
        "  std::abort();\n"
        "}\n"
    ) + "".join(
        f'extern "C" [[gnu::weak]] void {name}() {{ Missing("{name}"); }}\n'
        for name in sorted(set(names))
    )


def table(kind: str, name: str, rows: Iterable[str]) -> str:
    body = "".join(f"  {{{row}}},\n" for row in rows)
    return f"const gpuguard::sim::{kind} gpuguard::sim::{name}[] = {{\n{body}  {{}}}};\n"


def errors(name: str, header: Path, pattern: str) -> str:
    found = re.findall(rf"^\s*({pattern})\s*=\s*(\d+)", header.read_text(), re.MULTILINE)
    return table("ErrorRow", name, (f'"{error}", {code}' for error, code in found))


def entry_points(typedefs: str) -> list[tuple[str, int, str, str]]:
    """Rows of name, version, per-thread suffix and symbol.

    The n-th version of a function is the symbol NAME_vN. A per-thread form has the ABI of the
    newest plain form that is no newer than itself.
    """
    versions: dict[str, set[tuple[str, int]]] = defaultdict(set)
    for name, version, suffix in re.findall(r"\*\s*PFN_(cu\w+?)_v(\d+)(_pt..)?\)", typedefs):
        versions[name].add((suffix, int(version)))
    rows = []
    for name, forms in sorted(versions.items()):
        plain = [version for suffix, version in forms if not suffix]
        for suffix, version in sorted(forms):
            number = sum(other <= version for other in plain)
            symbol = name + (f"_v{number}" if number > 1 else "") + suffix
            rows.append((name, version, suffix, symbol))
    return rows


def driver(toolkit: Path) -> str:
    rows = entry_points((toolkit / "include/cudaTypedefs.h").read_text())
    entries = (
        f'"{name}", {version}, {"true" if suffix else "false"}, {symbol}'
        for name, version, suffix, symbol in rows
    )
    return (
        stand_ins([*(symbol for *_, symbol in rows), *PROFILER])
        + table("EntryPoint", "kEntryPoints", entries)
        + errors("kDriverErrors", toolkit / "include/cuda.h", r"CUDA_SUCCESS|CUDA_ERROR_\w+")
    )


def runtime_errors(toolkit: Path) -> str:
    return errors("kRuntimeErrors", toolkit / "include/driver_types.h", r"cudaSuccess|cudaError\w+")


def exports(library: Path) -> str:
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    return stand_ins(re.findall(r" T (\w+)", symbols))


def listed(file: Path) -> str:
    return stand_ins(re.sub(r"#.*", "", file.read_text()).split())


if __name__ == "__main__":
    KINDS = {"driver": driver, "errors": runtime_errors, "exports": exports, "names": listed}
    if len(sys.argv) != 4 or sys.argv[1] not in KINDS:
        sys.exit(__doc__)
    Path(sys.argv[3]).write_text(HEADER + KINDS[sys.argv[1]](Path(sys.argv[2])))
