"""What a run leaves: a table, one archive, and JUnit's XML for CI."""

from __future__ import annotations

import gzip
import json
import re
import shutil
import tarfile
import zlib
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from xml.etree import ElementTree

from outcome import FAILED, HARDWARE_ONLY, NOT_RUN, OUTCOMES, SKIPPED, Result

# Small enough to bring back from a borrowed machine, or to attach to a bug report.
LARGEST = 12 << 20


def compress_logs(folder: Path) -> None:
    for log in list(folder.rglob("*.gpuguard")):
        with open(log, "rb") as source, gzip.open(f"{log}.gz", "wb", 4) as target:
            shutil.copyfileobj(source, target, 1 << 20)
        log.unlink()


def printable(text: str) -> str:
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: f"\\x{ord(found[0]):02x}", text)


def row(result: Result) -> str:
    loud = result.outcome in (FAILED, NOT_RUN)
    outcome = result.outcome.upper() if loud else result.outcome
    detail = printable(result.detail).replace("\n", "\n    ")
    return f"{outcome:<13} {result.name:<46} {result.seconds:5.1f} s  {detail}".rstrip()


def summary(results: list[Result]) -> str:
    counts = Counter(result.outcome for result in results)
    return ", ".join(f"{counts[outcome]} {outcome}" for outcome in OUTCOMES if counts[outcome])


def make_room(folder: Path, results: list[Result], room: int) -> list[str]:
    """Removes what does not fit: the files of checks that did not fail first, and the largest."""
    failed = [folder / result.name for result in results if result.outcome == FAILED]
    files = [
        (not any(f in path.parents for f in failed), len(zlib.compress(path.read_bytes(), 1)), path)
        for path in folder.rglob("*")
        if path.is_file()
    ]
    left_out = []
    for _, size, path in sorted(files):
        if size <= room:
            room -= size
        else:
            left_out.append(str(path.relative_to(folder)))
            path.unlink()
    return left_out


def write_archive(file: Path, folder: Path, facts: dict, results: list[Result]) -> None:
    left_out = make_room(folder, results, LARGEST)
    document = facts | {"checks": [asdict(result) for result in results], "left_out": left_out}
    (folder / "results.json").write_text(json.dumps(document, indent=1))
    (folder / "results.txt").write_text("\n".join([*map(row, results), summary(results), ""]))
    with tarfile.open(file, "w:gz", compresslevel=6) as archive:
        archive.add(folder, "hardware")


def write_junit(file: Path, results: list[Result]) -> None:
    tags = {FAILED: "failure", NOT_RUN: "error", SKIPPED: "skipped", HARDWARE_ONLY: "skipped"}
    suite = ElementTree.Element("testsuite", name="hardware", tests=str(len(results)))
    for result in results:
        case = ElementTree.SubElement(suite, "testcase", name=result.name, time=str(result.seconds))
        if tag := tags.get(result.outcome):
            ElementTree.SubElement(case, tag, type=result.outcome, message=printable(result.detail))
    ElementTree.ElementTree(suite).write(file)
