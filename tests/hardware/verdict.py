"""Holds what gpuguard says against what a program is known to have done."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from machine import PROGRAMS
from outcome import expect


@dataclass
class Culprit:
    """The work at the line of `file` that ends with `culprit: TAG`."""

    file: str
    tag: str
    kernel: str = ""  # A regular expression.

    @property
    def line(self) -> int:
        lines = (PROGRAMS / self.file).read_text().splitlines()
        (number,) = [n for n, text in enumerate(lines, 1) if text.endswith(f"culprit: {self.tag}")]
        return number

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"

    def is_at(self, site: dict | None) -> bool:
        frames = [*site["python"], *site["native"]] if site else []
        place = (self.file, self.line)
        return any((Path(f.get("file") or "").name, f.get("line")) == place for f in frames)

    def is_suspect(self, suspect: dict) -> bool:
        named = re.search(self.kernel, suspect.get("kernel") or "")
        return bool(named) and self.is_at(suspect["site"])


def only_finding(process: dict, kind: str) -> dict:
    found = [finding for finding in process["findings"] if finding["kind"] == kind]
    kinds = [finding["kind"] for finding in process["findings"]]
    expect(len(found) == 1, f"one finding of kind {kind} was due, and there are {kinds}")
    return found[0]


def judge_suspects(finding: dict, culprit: Culprit, must_be_certain: bool = False) -> str:
    suspects = finding["suspects"]
    names = [f"{(s.get('kernel') or '?')[:60]} at {s['site']['summary']}" for s in suspects]
    ranks = [rank for rank, suspect in enumerate(suspects, 1) if culprit.is_suspect(suspect)]
    if finding["certain"]:
        expect(len(ranks) == len(suspects) == 1, f"WRONGLY CERTAIN of {names}, not {culprit.place}")
        return f"certain of {names[0]}"
    if finding.get("kernel_certain"):
        named = re.search(culprit.kernel, suspects[0]["kernel"])
        expect(named, f"WRONGLY CERTAIN of the kernel {names[0]}, not {culprit.kernel}")
    expect(ranks, f"{culprit.kernel} at {culprit.place} is not among the suspects: {names[:8]}")
    expect(not must_be_certain, f"not certain, among {names[:8]}; {finding.get('doubts')}")
    kernel = "certain of the kernel, " if finding.get("kernel_certain") else ""
    return f"{kernel}suspect {ranks[0]} of {len(suspects)}"


def our_lines(stderr: str) -> list[str]:
    """They may follow a line that the program has not finished."""
    return re.findall(r"gpuguard: .*", stderr)
