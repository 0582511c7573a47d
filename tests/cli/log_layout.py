"""Just enough of the log format to take logs apart, and runs that leave all kinds of record."""

import struct
from dataclasses import astuple, dataclass

HEADER_SIZE = 8192
FILE_SIZE, PARENT_PID, HOST, COMMAND, SECTIONS, SEALS = 16, 60, 72, 76, 616, 3032
EVENTS, HELD, EVIDENCE, STREAMS, ALLOCATIONS, OOMS, HEAP, DETAILS = range(8)
FREED, CLUES, MARKERS, MISTAKES, HANGS, USAGE, CHECKS, LIVE, PROCESS = range(8, 17)
TEXT, MODULE, NATIVE_FRAME, PYTHON_FRAME, NOTICE = range(1, 6)
# Within an event.
NATIVE_SITE, PYTHON_SITE, API, KERNEL, STATUS = 88, 92, 96, 100, 112

# By name: a program in tests/preload/scenarios with its arguments, and its settings.
SAMPLES = {
    "healthy": (["every_kind_cuda"], {}),
    "certain": (["out_of_bounds_cuda"], {"GPUGUARD_SYNC": "1"}),
    "suspects": (["out_of_bounds_cuda"], {}),
    "hints": (["graphs_cuda", "reallocates"], {}),
    "graph": (["graphs_cuda", "child"], {"GPUGUARD_GRAPH_MARKERS": "1"}),
    "rocm": (["graphs_hip", "child"], {}),
    "oom": (["allocation_fails_cuda", "no-handler"], {}),
    "killed": (["runs_ahead_cuda", "killed"], {"GPUGUARD_MARKERS": "1"}),
    "stale": (["mistakes_cuda", "stale-launch"], {}),
    "capture": (["mistakes_cuda", "capture-malloc"], {}),
    "refused": (["checked_cuda", "freed"], {"GPUGUARD_CHECK": "args"}),
    "overrun": (["checked_cuda", "overrun-free"], {"GPUGUARD_CHECK": "all", "GPUGUARD_SYNC": "1"}),
    "hang": (["never_finishes_cuda"], {"GPUGUARD_HANG": "50ms", "GPUGUARD_EXIT_ON": "hang"}),
    "leak": (["holds_memory_cuda", "leak"], {}),
}


@dataclass
class Section:
    offset: int
    record_size: int
    capacity: int
    used: int
    dropped: int

    @property
    def end(self):
        return self.offset + self.capacity * self.record_size


def sections_of(log):
    return [Section(*struct.unpack_from("<QIIQQ", log, SECTIONS + 32 * i)) for i in range(20)]


def put_section(log, index, section):
    struct.pack_into("<QIIQQ", log, SECTIONS + 32 * index, *astuple(section))


def remove_seals(log):
    """As a forger would."""
    log[SEALS : SEALS + 8] = log[SEALS + 16 : SEALS + 24] = bytes(8)


def heap_record(reference, kind, body):
    header, state = struct.pack("<II", reference, len(body) | kind << 28), 0xCBF29CE484222325
    for byte in header + bytes(4) + body:
        state = (state ^ byte) * 0x100000001B3 % 2**64
    record = header + struct.pack("<I", (state ^ state >> 32) % 2**32 | 1) + body
    return record + bytes(-len(record) % 4)


def replace_in_heap(log, old, new):
    """A copy of the log, as a forger would change it. Both texts have one length."""
    log = bytearray(log)
    for heap in (sections_of(log)[index] for index in (PROCESS, HEAP)):
        at = heap.offset
        while at < heap.offset + heap.used:
            reference, word = struct.unpack_from("<II", log, at)
            body = bytes(log[at + 12 : at + 12 + word % (1 << 28)])
            record = heap_record(reference, word >> 28, body.replace(old, new))
            log[at : at + len(record)] = record
            at += len(record)
    return bytes(log)


def add_to_heap(log, kind, body):
    """Returns the reference to it."""
    heap = sections_of(log)[HEAP]
    reference = (1 << 31) + heap.used
    record = heap_record(reference, kind, body)
    start = heap.offset + heap.used
    assert start + len(record) <= heap.end
    log[start : start + len(record)] = record
    heap.used += len(record)
    put_section(log, HEAP, heap)
    return reference


def add_text(log, text):
    return add_to_heap(log, TEXT, str(text).encode())


def change_events(log, field, value):
    """Sets one 32-bit field in every event."""
    ring = sections_of(log)[EVENTS]
    for slot in range(ring.offset, ring.end, ring.record_size):
        if any(log[slot : slot + 8]):
            struct.pack_into("<I", log, slot + field, value)


def record(guard, name):
    """Runs one of SAMPLES, and returns its log."""
    (program, *arguments), variables = SAMPLES[name]
    guard.run(guard.scenario(program), *arguments, GPUGUARD_LOG_SIZE="256K", **variables)
    (path,) = guard.log_files()
    return path
