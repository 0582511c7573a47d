"""Steer gpuguard from inside a program: labels, sync or markers for a block, and the findings.

Without the preload these do nothing, and is_active() says so. Importing this does not load it:
start the program with `gpuguard run -- python ...`.
"""

from __future__ import annotations

import os
from contextlib import ContextDecorator
from dataclasses import dataclass
from pathlib import Path
from threading import get_ident

from . import _preload

__all__ = [
    "Finding",
    "Scope",
    "findings",
    "is_active",
    "label",
    "log_path",
    "markers",
    "set_label",
    "sync",
]

_calls = _preload.find()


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


class Scope(ContextDecorator):
    """For a `with` block or a function. It can be entered within itself, and by several threads."""

    def __init__(self, begin: str, text: bytes) -> None:
        self._begin = begin
        self._text = text
        self._open: list[tuple[int, int]] = []

    def __enter__(self) -> None:
        if _calls is not None:
            self._open.append((get_ident(), getattr(_calls, self._begin)(self._text)))

    def __exit__(self, *exception: object) -> None:
        if _calls is None:
            return
        entries = self._open.copy()
        # A generator may be resumed by another thread than the one that began its block.
        entry = ([entry for entry in entries if entry[0] == get_ident()] or entries)[-1]
        self._open.remove(entry)
        _calls.end(entry[1])


def is_active() -> bool:
    """Whether the preload is in this process and switched on."""
    return _preload.find() is not None


def label(text: str) -> Scope:
    """Labels this thread's GPU calls within a `with` block or a decorated function. Labels nest."""
    return Scope("begin_label", _encode(text))


def set_label(text: str | None) -> None:
    """Labels this thread's GPU calls until the next set_label, or the end of the label around."""
    encoded = None if text is None else _encode(text)
    if _calls is not None:
        _calls.set_label(encoded)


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
    if _calls is None:
        return []
    found = []
    first = address = _calls.read_findings()
    try:
        while address:
            entry = _preload.FindingEntry.from_address(address)
            found.append(
                Finding(
                    kind=entry.kind.decode(),
                    error=_decode(entry.error),
                    certain=bool(entry.certain),
                    kernel=_decode(entry.kernel),
                    site=_decode(entry.site),
                    label=_decode(entry.label),
                    text=_decode(entry.text) or "",
                )
            )
            address = entry.next
    finally:
        _calls.free_findings(first)
    return found


def log_path() -> Path | None:
    """This process's log; None while there is none, as before the first GPU call."""
    path = _calls.log_path() if _calls is not None else None
    return Path(os.fsdecode(path)) if path else None
