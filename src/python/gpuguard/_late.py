"""Loading the library into a process that was started without it."""

from __future__ import annotations

import ctypes
import gc
import os
import re
import subprocess
from _ctypes import CFuncPtr
from pathlib import Path

_NAME = "libgpuguard.so"


def _library() -> Path:
    """Inside the package as pip installs it, or in the build folder of a checkout."""
    package = Path(os.path.abspath(__file__)).parent
    checkout = package.parts[-3:-1] == ("src", "python")
    return (package.parents[2] / "build" if checkout else package / "lib") / _NAME


def _preload_in_children(library: Path) -> None:
    path = str(library)
    # LD_PRELOAD has no quoting, so the command makes a link that stands in for such a path.
    if re.search("[ :$]", path):
        command = [str(library.with_name("gpuguard")), "--library-path"]
        path = os.fsdecode(subprocess.check_output(command)).rstrip("\n")
    present = re.findall("[^ :]+", os.environ.get("LD_PRELOAD", ""))
    others = [entry for entry in present if os.path.basename(entry) != _NAME]
    os.environ["LD_PRELOAD"] = ":".join([*others, path])


def _fetch_again() -> None:
    """Gives the functions that ctypes has already fetched the addresses that they would get now."""
    for function in gc.get_objects():
        if not issubclass(type(function), CFuncPtr):
            continue
        name = getattr(function, "__name__", "")
        for owner in (function._objects or {}).values() if name.startswith(("cu", "hip")) else ():
            if isinstance(owner, ctypes.CDLL):
                address = ctypes.cast(owner[name], ctypes.c_void_p).value
                ctypes.c_void_p.from_buffer(function).value = address


def attach() -> str | None:
    """Gives what is wrong and what to do about it, or None."""
    library = _library()
    if not library.is_file():
        return f"{library} is missing. Install gpuguard with pip, or run scripts/build."
    otherwise = "start the program with `gpuguard run -- python ...`."
    try:
        _preload_in_children(library)
        loaded = ctypes.PyDLL(str(library))
    except (OSError, subprocess.CalledProcessError) as error:
        return f"{error}. Enable it before other imports, or {otherwise}"
    loaded.gpuguard_attach.restype = ctypes.c_char_p
    reason: bytes | None = loaded.gpuguard_attach()
    if reason is None:
        _fetch_again()
        loaded.gpuguard_search_heap()
        return None
    return (
        f"it is too late, since {reason.decode()}. Enable it before the first GPU use (in a "
        f"notebook, restart the kernel first), or {otherwise}"
    )
