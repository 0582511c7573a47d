"""Usage: seeds.py TARGET FOLDER

Fills FOLDER with sound inputs for a fuzz target, made by real compilers and interpreters and by the
preload itself. The ordinary test build must be in $BUILD_DIR.
"""

import os
import re
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BUILD_DIR", ROOT / "build"))
DOWNLOADS = Path(os.environ.get("DOWNLOADS_DIR", ROOT / "build"))

sys.path.append(str(ROOT / "tests/cli"))
import log_layout as layout  # noqa: E402


def output(*command, text=""):
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def settings(_):
    names = set(re.findall(r"GPUGUARD\w*", (ROOT / "docs/reference/settings.md").read_text()))
    values = (
        "1| 'Off'\r|1.5GiB|250 ms|~/logs|stderr|debug|throw|error|fault,hang|args, redzones poison"
        "|*kernel<float, 4>*,launch:3-9,launch:12-|nth:2-4,over:1M,budget:2G,site:*.py:7"
    )
    for value in values.split("|"):
        for name in sorted(names):
            yield f"PATH=/bin\n{name}={value}\n".encode()


LINE_TABLES = """
import argparse
for function in list(vars(argparse.HelpFormatter).values())[:24]:
    if code := getattr(function, "__code__", None):
        table = getattr(code, "co_linetable", None) or code.co_lnotab
        print(code.co_firstlineno, len(code.co_code) - 2, table.hex())
"""


def line_tables(_):
    for python in [sys.executable, *sorted(DOWNLOADS.glob("pythons/*/bin/python3"))]:
        for line in output(python, "-c", LINE_TABLES).splitlines():
            first, offset, table = line.split(" ")
            yield struct.pack("<iiB", int(first), int(offset), 25) + bytes.fromhex(table)
    for state, encoding in ((9, "latin-1"), (10, "utf-16-le"), (4, "utf-32-le")):
        yield struct.pack("<iiB", 1, -1, state) + "naïve/模型😀.py".encode(encoding, "replace")


HANDLERS = """
namespace std { struct exception {}; struct bad_alloc : exception {}; }
struct Other {};
struct Local { ~Local(); };
void Call();
void Catches() { try { Call(); } catch (Other&) { Call(); } catch (std::bad_alloc&) {} }
void Nests() { try { Local l; try { Call(); } catch (Other&) {} } catch (...) { throw; } }
void CleansUp() { Local local; Call(); }
void Promises() noexcept { Call(); }
void Specifies() throw(Other, std::exception) { Call(); }
"""


def exception_tables(scratch):
    base, program, image = 0x10000000, scratch / "program", scratch / "image"
    link = f"-Wl,-N,-e0,-Ttext={base:#x},--build-id=none,--unresolved-symbols=ignore-all"
    for compiler in ("g++", "clang++"):
        for pic in ("-fPIC", "-fno-pic"):
            flags = ["-std=c++14", "-w", "-O1", pic, "-nostdlib", "-static", link]
            flags.append("-Wl,--no-warn-rwx-segments")
            output(compiler, *flags, "-o", program, "-xc++", "-", text=HANDLERS)
            output("objcopy", "-O", "binary", program, image)
            tables = re.search(r"\.eh_frame +\w+ +(\w+)", output("readelf", "-SW", program))[1]
            for entry in re.findall(r"(?m)^(\w+) \w+ \w+ FDE", output("readelf", "-wf", program)):
                yield (
                    struct.pack("<H", int(tables, 16) - base + int(entry, 16)) + image.read_bytes()
                )


def code_objects(_):
    bundle = (BUILD / "tests/sim/hsa/tests/module.hsaco").read_bytes()
    file = bundle[bundle.index(b"\x7fELF") :]
    # Only the start of the file is read, and mutations of the rest would be wasted.
    start = file[: file.index(b"amdhsa.version") + 64]
    magic, target = b"__CLANG_OFFLOAD_BUNDLE__", b"hipv4-amdgcn-amd-amdhsa--gfx90a"
    entry = struct.pack("<4Q", 1, len(magic) + 32 + len(target), len(start), len(target))
    return [bundle, start, magic + entry + target + start]


def core_dumps(_):
    return [path.read_bytes() for path in sorted(ROOT.glob("tests/cli/dumps/*.cudacore"))]


def compacted(log):
    """The same log without its unused space, where nearly all mutations would land."""
    small = bytearray(log[: layout.HEADER_SIZE])
    for index, section in sorted(enumerate(layout.sections_of(log)), key=lambda x: x[1].offset):
        content = log[section.offset : section.end]
        if not content:
            continue
        unit = max(section.record_size, 8)
        kept = (len(content.rstrip(b"\0")) // unit + 2) * unit
        if index == layout.HEAP:
            kept = section.used
        elif index in (layout.USAGE, layout.LIVE) or kept > len(content):
            kept = len(content)
        section.offset, section.capacity = len(small), kept // section.record_size
        layout.put_section(small, index, section)
        small += content[:kept]
    struct.pack_into("<Q", small, layout.FILE_SIZE, len(small))
    small[layout.PARENT_PID] = 0
    return small


PYTHON_HOST = """
import ctypes, gpuguard
runtime = ctypes.CDLL("libcudart.so.13")
with gpuguard.label("step 1"), gpuguard.sync():
    runtime.cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(1 << 46))
"""


def log_reader(scratch):
    runs = [
        ([BUILD / "tests/preload/scenarios" / program, *arguments], variables)
        for (program, *arguments), variables in layout.SAMPLES.values()
    ]
    labelled = [sys.executable, "-B", "-c", PYTHON_HOST], {"PYTHONPATH": ROOT / "src/python"}
    preload = os.environ.get("TEST_PRELOAD", BUILD / "libgpuguard.so")
    common = {"LD_PRELOAD": preload, "GPUGUARD_DIR": scratch, "GPUGUARD_LOG_SIZE": "256K"}
    for command, variables in [*runs, labelled]:
        subprocess.run(
            [ROOT / "scripts/simulate", "--", *command],
            env={**os.environ, **common, **variables, "GPUGUARD_VERBOSITY": "quiet"},
            capture_output=True,
            timeout=120,
            check=False,
        )
        (path,) = scratch.glob("*.gpuguard")
        # That moves the markers of a process that was killed into its log.
        cli = os.environ.get("TEST_CLI", BUILD / "gpuguard")
        subprocess.run([cli, "events", "--last", "0", path], capture_output=True, check=True)
        log = compacted(path.read_bytes())
        path.unlink()
        yield bytes(log)
        # The seals turn most changes into damage, which leads to less code.
        layout.remove_seals(log)
        log[layout.PARENT_PID] = 1
        yield bytes(log)


TARGETS = {
    each.__name__: each
    for each in (log_reader, settings, line_tables, exception_tables, code_objects, core_dumps)
}

if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in TARGETS:
        sys.exit(__doc__)
    folder = Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary:
        for number, seed in enumerate(TARGETS[sys.argv[1]](Path(temporary))):
            (folder / f"seed-{number:03}").write_bytes(seed)
