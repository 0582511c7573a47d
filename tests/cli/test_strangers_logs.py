"""Logs that were forged to make the command do something, and what a log gives away."""

import base64
import json
import os
import select
import shutil
import socket
import struct
import sys

import log_layout as layout
import pytest

HOST = """import ctypes
runtime = ctypes.CDLL("libcudart.so.13")
runtime.cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(1 << 46))
"""


@pytest.fixture
def log(guard):
    """Of a program whose calls include some that failed, which a report shows with their sites."""
    return bytearray(layout.record(guard, "healthy").read_bytes())


def send(guard, log):
    log = bytearray(log)
    layout.remove_seals(log)
    path = guard.folder / "sent.gpuguard"
    path.write_bytes(log)
    return path


def all_that_is_printed(guard, path, **variables):
    text = ""
    for command in (["report"], ["report", "--json"], ["events"], ["events", "--json"], ["memory"]):
        result = guard.cli(*command, path, timeout=60, **variables)
        assert result.returncode in (0, 1), result.stderr
        text += result.stdout + result.stderr
    return text


def record_python(guard, **variables):
    script = guard.folder / "train.py"
    script.write_text(HOST)
    guard.run(sys.executable, script, GPUGUARD_LOG_SIZE="256K", **variables)
    return guard.log_files()[0]


def test_source_is_quoted_from_ones_own_log_even_if_it_is_moved(guard):
    moved = record_python(guard).rename(guard.folder / "moved")
    assert "train.py:3 in <module>    runtime.cudaMalloc(" in guard.cli("report", moved).stdout


def test_source_is_quoted_from_the_copy_in_a_network_folder(guard):
    path = record_python(
        guard, LD_PRELOAD=f"{guard.preload}:{guard.scenario('logs_are_on_nfs.so')}"
    )
    assert "runtime.cudaMalloc(" in guard.cli("report", path).stdout


def test_a_log_that_comes_back_changed_quotes_no_local_file(guard):
    secret = guard.folder / "token.py"
    secret.write_text("\n\nPLAN = 'do-not-paste-this'\n")
    original = record_python(guard)
    path = send(guard, layout.replace_in_heap(original.read_bytes(), b"/train.py", b"/token.py"))
    printed = all_that_is_printed(guard, path)
    assert "token.py:3" in printed
    assert "do-not-paste-this" not in printed
    assert "source lines are not quoted" in printed
    assert "do-not-paste-this" in guard.cli("report", "--trust", path).stdout


def test_a_copy_still_gets_its_native_frames_named(guard, log):
    assert "at every_kind.cu:" in guard.cli("report", send(guard, log)).stdout


def lead_to(log, path):
    """Makes `path` the binary and the Python file of every call."""
    text = layout.add_text(log, path)
    module = layout.add_to_heap(log, layout.MODULE, struct.pack("<IIQQ", text, 0, 0, 0))
    native = layout.add_to_heap(log, layout.NATIVE_FRAME, struct.pack("<IIQ", 0, module, 0x1000))
    layout.change_events(log, layout.NATIVE_SITE, native)
    python = layout.add_to_heap(log, layout.PYTHON_FRAME, struct.pack("<4I", 0, text, text, 1))
    layout.change_events(log, layout.PYTHON_SITE, python)


def test_paths_are_not_run_and_do_not_block(guard, log):
    fifo, script, witness = (guard.folder / name for name in ("fifo", "script", "witness"))
    os.mkfifo(fifo)
    script.write_text(f"#!/bin/sh\ntouch {witness}\n")
    script.chmod(0o755)
    for path in (fifo, "/dev/zero", guard.folder, script, f"/$({script})", f"/x; {script}"):
        forged = bytearray(log)
        lead_to(forged, path)
        for flags in ([], ["--trust"]):
            events = guard.events("--last", "1", *flags, send(guard, forged))
            assert events[0]["site"]["native"][0]["module"] == str(path)
    assert not witness.exists()


def test_a_strangers_path_does_not_lead_through_proc(guard):
    program = guard.folder / ("long" * 8)
    shutil.copy(guard.scenario("shares_memory"), program)
    guard.run(program, GPUGUARD_LOG_SIZE="256K")
    detour = guard.folder / ("long" * 8)[len("/proc/self/root") :]
    detour.symlink_to(program)
    log = guard.log_files()[0].read_bytes()
    path = send(
        guard, layout.replace_in_heap(log, bytes(program), b"/proc/self/root" + bytes(detour))
    )
    assert "shares_memory.cpp:" not in guard.cli("events", path).stdout
    assert "shares_memory.cpp:" in guard.cli("events", "--trust", path).stdout


CALLER = """
#include <dlfcn.h>
int main(void) {
  int (*set)(int) = dlsym(dlopen("libcudart.so.13", RTLD_NOW), "cudaSetDevice");
  return set(99) == 0;
}
"""


@pytest.mark.parametrize("link", ["debuglink", "dwo"])
def test_debug_files_are_not_fetched_and_do_not_block(guard, link):
    source, program = guard.folder / "caller.c", guard.folder / "caller"
    source.write_text(CALLER)
    split = ["-gsplit-dwarf"] if link == "dwo" else []
    assert guard.execute(["gcc", "-g", *split, source, "-o", program, "-ldl"]).returncode == 0
    if link == "debuglink":
        shutil.copy(program, guard.folder / "caller.debug")
        guard.execute(["objcopy", "-g", f"--add-gnu-debuglink={program}.debug", program])
    (debug_file,) = [*guard.folder.glob("*.dwo"), *guard.folder.glob("*.debug")]
    debug_file.unlink()
    os.mkfifo(debug_file)
    guard.run(program, GPUGUARD_LOG_SIZE="256K")

    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        path = send(guard, guard.log_files()[0].read_bytes())
        assert " in main" in all_that_is_printed(guard, path, DEBUGINFOD_URLS=url)
        assert select.select([server], [], [], 0)[0] == []


def test_a_name_that_demangles_to_terabytes_stays_mangled(guard, log):
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    name = "_Z1f1A1BIS_S_E" + "".join(f"S0_IS{digit}_S{digit}_E" for digit in digits[1:])
    layout.change_events(log, layout.KERNEL, layout.add_text(log, name))
    kernels = {event["kernel"] for event in guard.events(send(guard, log)) if "kernel" in event}
    assert kernels == {name}
    layout.change_events(log, layout.KERNEL, layout.add_text(log, name[:25]))
    assert "f(A, B<A, A>, B<B<A, A>, B<A, A> >)" in json.dumps(guard.events(send(guard, log)))


def test_a_small_log_that_describes_a_vast_report_is_refused(guard, log):
    text, stack = layout.add_text(log, "x" * 8192), 0
    for line in range(256):
        stack = layout.add_to_heap(
            log, layout.PYTHON_FRAME, struct.pack("<4I", stack, text, text, line)
        )
    ring = layout.sections_of(log)[layout.EVENTS]
    event = log[ring.offset + 128 : ring.offset + 256]
    struct.pack_into("<I", event, layout.PYTHON_SITE, stack)
    for sequence in range(1, ring.capacity):
        struct.pack_into("<Q", event, 0, sequence)
        struct.pack_into("<I", event, layout.STATUS, 1000 + sequence)
        log[ring.offset + 128 * sequence : ring.offset + 128 * (sequence + 1)] = event
    result = guard.cli("report", "--json", send(guard, log))
    assert result.returncode == 2
    assert "sent.gpuguard: it needs more than 2 GiB of memory" in result.stderr


@pytest.mark.parametrize("sample", ["certain", "killed", "refused", "oom", "rocm"])
def test_a_log_never_holds_the_environment(guard, sample, monkeypatch):
    canary = base64.b32encode(os.urandom(20)).decode()
    for name in ("AWS_SECRET_ACCESS_KEY", "HF_TOKEN", "CUDA_CACHE_PATH", f"NAME_{canary}"):
        monkeypatch.setenv(name, canary)
    # Even of a variable that it warns about, it keeps only the name.
    monkeypatch.setitem(layout.SAMPLES[sample][1], "GPUGUARD_TOKEN", canary)
    path = layout.record(guard, sample)
    guard.cli("report", path)
    content = path.read_bytes()
    assert b"GPUGUARD_TOKEN is not a setting" in content
    assert canary[:8].encode() not in content
    assert b"PATH=" not in content


# Says whether the process's CPU time is capped whenever it looks for a core dump.
WATCHES_DUMPS = """
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>
int stat64(const char* path, struct stat64* status) {
  struct itimerval timer;
  getitimer(ITIMER_PROF, &timer);
  if (strstr(path, ".cudacore")) fputs(timer.it_value.tv_sec ? "capped\\n" : "free\\n", stderr);
  return fstatat64(AT_FDCWD, path, status, 0);
}
"""


def test_the_dump_beside_a_strangers_log_is_read_within_the_caps(guard, log):
    source, watcher = guard.folder / "watcher.c", guard.folder / "watcher.so"
    source.write_text(WATCHES_DUMPS)
    assert guard.execute(["gcc", "-shared", "-fPIC", source, "-o", watcher]).returncode == 0
    path = send(guard, log)
    shutil.copy(guard.root / "tests/cli/dumps/inlined.cudacore", path.with_suffix(".cudacore"))
    for flags, said in (([], "capped\n"), (["--trust"], "free\n")):
        result = guard.cli("report", *flags, path, LD_PRELOAD=watcher)
        assert "where.cu:7" in result.stdout
        assert result.stderr == said
