"""Steer gpuguard from inside a program: labels, sync or markers for a block, and the findings.

Without the preload these do nothing, and is_active() says so. Importing this does not load it:
call enable(), or start the program with `gpuguard run -- python ...`.
"""

from __future__ import annotations

import atexit
import os
import sys
import warnings
from contextlib import ContextDecorator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from threading import get_ident
from typing import TYPE_CHECKING, Any, Callable, TypeVar

if TYPE_CHECKING:
    from ._preload import Calls

__all__ = [
    "Finding",
    "Scope",
    "enable",
    "findings",
    "is_active",
    "label",
    "log_path",
    "markers",
    "on_finding",
    "set_label",
    "sync",
]

_Callback = TypeVar("_Callback", bound="Callable[[Finding], object]")
_callbacks: list[Callable[[Finding], object]] = []
# What the library calls, kept alive.
_entries: dict[str, object] = {}
_cell_hooks: dict[str, Callable[..., None]] = {}


# Pytest imports this package in every run, so ctypes is left until it is needed.
@lru_cache(maxsize=None)  # noqa: UP033
def _calls() -> Calls | None:
    from ._preload import find

    return find()


@dataclass(frozen=True)
class Finding:
    """One finding.

    `kernel`, `site` and `label` are of the only suspect, or of the one that a hint singles out.
    Without one, `kernel` is None and the others are of the call that the finding is about.
    """

    kind: str
    """As in the JSON report: "fault", "oom", "hang"..."""
    error: str | None
    """Such as "cudaErrorIllegalAddress"."""
    certain: bool
    """Without this, `kernel` is only a suspect."""
    kernel: str | None
    site: str | None
    label: str | None
    text: str
    """What `gpuguard report` prints."""
    details: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """As GPUGUARD_FORMAT=json prints it, with nothing left out."""

    def __str__(self) -> str:
        return self.text


def _encode(text: str) -> bytes:
    # Checked without the preload too, so that adding it cannot make a program fail.
    if not isinstance(text, str):
        hint = "; as a decorator, it needs parentheses" if callable(text) else ""
        raise TypeError(f"gpuguard needs a str, not {type(text).__name__}{hint}")
    return text.replace("\0", "\\x00").encode(errors="backslashreplace")


def _decode(text: bytes | None) -> str | None:
    return None if text is None else text.decode(errors="backslashreplace")


def _finding_at(address: int) -> Finding:
    import json

    from ._preload import FindingEntry

    entry = FindingEntry.from_address(address)
    return Finding(
        kind=entry.kind.decode(),
        error=_decode(entry.error),
        certain=bool(entry.certain),
        kernel=_decode(entry.kernel),
        site=_decode(entry.site),
        label=_decode(entry.label),
        text=_decode(entry.text) or "",
        details=json.loads(entry.json),
    )


class Scope(ContextDecorator):
    """For a `with` block or a function. It can be entered within itself, and by several threads."""

    def __init__(self, begin: str, text: bytes) -> None:
        self._begin = begin
        self._text = text
        self._open: list[tuple[int, int]] = []

    def __enter__(self) -> None:
        if (calls := _calls()) is not None:
            self._open.append((get_ident(), getattr(calls, self._begin)(self._text)))

    def __exit__(self, *exception: object) -> None:
        calls, entries = _calls(), self._open.copy()
        # The block may have begun before enable().
        if calls is None or not entries:
            return
        # A generator may be resumed by another thread than the one that began its block.
        entry = ([entry for entry in entries if entry[0] == get_ident()] or entries)[-1]
        self._open.remove(entry)
        calls.end(entry[1])


def is_active() -> bool:
    """Whether the preload is in this process and switched on."""
    from ._preload import find

    return find() is not None


def _enable() -> str | None:
    from . import _late, _preload

    problem = None if _preload.is_loaded() else _late.attach()
    _calls.cache_clear()
    _listen()
    return problem


def enable() -> bool:
    """Does what the preload does, for this process and those that it starts from now on.

    Call it before the first GPU use; `import torch` and `torch.cuda.is_available()` are none.
    Returns is_active(). If it is too late, a RuntimeWarning says what to do.
    """
    if problem := _enable():
        warnings.warn(f"gpuguard is not enabled: {problem}", RuntimeWarning, stacklevel=2)
    return is_active()


def label(text: str) -> Scope:
    """Labels this thread's GPU calls within a `with` block or a decorated function. Labels nest."""
    return Scope("begin_label", _encode(text))


def set_label(text: str | None) -> None:
    """Labels this thread's GPU calls until the next set_label, or the end of the label around."""
    encoded = None if text is None else _encode(text)
    if (calls := _calls()) is not None:
        calls.set_label(encoded)


def sync(selector: str = "1") -> Scope:
    """Turns sync mode on, for all threads, within a `with` block or a decorated function.

    `selector` is as in GPUGUARD_SYNC. One that is not valid gets a warning on stderr.
    """
    return Scope("begin_sync", _encode(selector))


def markers(selector: str = "1") -> Scope:
    """As sync(), for markers."""
    return Scope("begin_markers", _encode(selector))


def findings() -> list[Finding]:
    """This process's findings so far, oldest first.

    It makes no GPU call, so a fault is among them only once a call has returned its error.
    """
    from ._preload import FindingEntry

    calls = _calls()
    if calls is None:
        return []
    found = []
    first = address = calls.read_findings()
    try:
        while address:
            found.append(_finding_at(address))
            address = FindingEntry.from_address(address).next
    finally:
        calls.free_findings(first)
    return found


def on_finding(callback: _Callback) -> _Callback:
    """Has `callback` called with each new finding. It is returned, so this can be a decorator.

    It runs on a thread of its own. GPUGUARD_EXIT_ON waits up to 5 s for it. So does the GPU call
    that met the finding, unless that call holds the GIL.
    """
    if not callable(callback):
        raise TypeError(f"gpuguard.on_finding needs a function, not {type(callback).__name__}")
    _callbacks.append(callback)
    _listen()
    return callback


def _tell_callbacks(address: int, _: object) -> None:
    import traceback

    finding = _finding_at(address)
    for callback in _callbacks.copy():
        try:
            callback(finding)
        except Exception:
            traceback.print_exc()


def _listen() -> None:
    from ._preload import CALLBACK

    calls = _calls()
    if calls is None or not _callbacks:
        return
    entry = CALLBACK(_tell_callbacks)
    if _entries.setdefault("on_finding", entry) is not entry:
        return
    scope = calls.on_finding(entry, None, True)

    @atexit.register
    def end_before_python_does() -> None:
        uncaught = getattr(sys, "last_value", None)
        calls.settle(True, type(uncaught).__name__ == "OutOfMemoryError")
        calls.end(scope)


def log_path() -> Path | None:
    """This process's log; None while there is none, as before the first GPU call."""
    calls = _calls()
    path = calls.log_path() if calls is not None else None
    return Path(os.fsdecode(path)) if path else None


def load_ipython_extension(shell: Any) -> None:
    """%load_ext gpuguard. A cell has no file that a verdict could name, so each gets a label."""
    if problem := _enable():
        raise RuntimeError(f"gpuguard is not enabled: {problem}")
    cells: list[Scope] = []

    def begin(*_: object) -> None:
        cells.append(label(f"In [{shell.displayhook.prompt_count}]"))
        cells[-1].__enter__()

    def end(*_: object) -> None:
        if cells:
            cells.pop().__exit__()

    _cell_hooks.update(pre_run_cell=begin, post_run_cell=end)
    for event, hook in _cell_hooks.items():
        shell.events.register(event, hook)


def unload_ipython_extension(shell: Any) -> None:
    """Ends the labelling of cells. The recording goes on."""
    _cell_hooks["post_run_cell"]()
    for event, hook in _cell_hooks.items():
        shell.events.unregister(event, hook)
