"""The preload's functions, laid out as in gpuguard.h."""

from __future__ import annotations

import ctypes
from ctypes import c_char_p, c_int, c_uint64, c_void_p


class FindingEntry(ctypes.Structure):
    _fields_ = [
        ("next", c_void_p),
        ("kind", c_char_p),
        ("error", c_char_p),
        ("kernel", c_char_p),
        ("site", c_char_p),
        ("label", c_char_p),
        ("text", c_char_p),
        ("certain", c_int),
    ]


# The short calls keep the GIL: winning it back from a busy thread would take milliseconds.
_BEGIN = ctypes.PYFUNCTYPE(c_uint64, c_char_p)


class Calls(ctypes.Structure):
    _fields_ = [
        ("version", c_int),
        ("begin_label", _BEGIN),
        ("set_label", ctypes.PYFUNCTYPE(None, c_char_p)),
        ("begin_sync", _BEGIN),
        ("begin_markers", _BEGIN),
        ("end", ctypes.PYFUNCTYPE(None, c_uint64)),
        ("read_findings", ctypes.CFUNCTYPE(c_void_p)),
        ("free_findings", ctypes.PYFUNCTYPE(None, c_void_p)),
        ("log_path", ctypes.PYFUNCTYPE(c_char_p)),
    ]


def find() -> Calls | None:
    """None unless the preload is in this process and switched on. It loads no library."""
    entry = getattr(ctypes.PyDLL(None), "gpuguard_calls", None)
    if entry is None:
        return None
    entry.restype = c_void_p
    address = entry()
    return Calls.from_address(address) if address else None
