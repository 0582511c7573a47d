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
        ("json", c_char_p),
    ]


# The short calls keep the GIL: winning it back from a busy thread would take milliseconds.
_BEGIN = ctypes.PYFUNCTYPE(c_uint64, c_char_p)
CALLBACK = ctypes.CFUNCTYPE(None, c_void_p, c_void_p)
_VERSION = 2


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
        ("on_finding", ctypes.PYFUNCTYPE(c_uint64, CALLBACK, c_void_p, c_int)),
        ("settle", ctypes.CFUNCTYPE(None, c_int, c_int)),
    ]


def is_loaded() -> bool:
    return hasattr(ctypes.PyDLL(None), "gpuguard_calls")


def find() -> Calls | None:
    """None unless the preload is in this process and switched on. It loads no library."""
    entry = getattr(ctypes.PyDLL(None), "gpuguard_calls", None)
    if entry is None:
        return None
    entry.restype = c_void_p
    address = entry()
    calls = Calls.from_address(address) if address else None
    return calls if calls is not None and calls.version >= _VERSION else None
