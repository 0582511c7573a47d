"""Usage: tidy.py BUILD_DIR [FILE...]

Runs clang-tidy once on each source file of the build, or on those given.

Files with the same flags are pasted into one, since some checks look only at the main file. A batch
can only clear its files: whatever is found in it is looked for again in the file alone.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from batches import Batch, is_unity, sources_in, split, without_macros

CONFIG = Path(__file__).resolve().parents[2] / ".clang-tidy"
# Larger batches would save little more, and leave cores idle.
BATCH_SIZE = 40
# What has no bearing on the checks. The build's warnings are g++'s to give.
IGNORED_FLAG = re.compile(r"-(W|O|g|MD|pthread|fPI[CE]|fvisibility|fdiagnostics|mstringop)")
IGNORED_WITH_VALUE = ("-MQ", "-MF", "-o", "-c")
FINDING = re.compile(r"^(.+?):(\d+):\d+: (?:error|warning): .*\[([\w.,-]+)\]$", re.M)
COMMENT_OR_STRING = re.compile(r'//.*|/\*[\s\S]*?\*/|R"(\w*)\([\s\S]*?\)\1"|"(?:\\.|[^"\\\n])*"')


def flags_of(command: str) -> list[str]:
    words = shlex.split(command)
    flags = [
        word
        for before, word in zip(["", *words], words)
        if not {before, word} & {*IGNORED_WITH_VALUE} and not IGNORED_FLAG.match(word)
    ]
    return flags[next(i for i, flag in enumerate(flags) if flag.startswith("-")) :]


def may_have_unused_using(source: Path) -> bool:
    """In a batch, a later file's use of the name would hide it from misc-unused-using-decls."""
    code = COMMENT_OR_STRING.sub("", source.read_text())
    names = re.findall(r"^ *using [\w:]*::(\w+);", code, re.M)
    return any(not re.search(rf"(?<![\w.])(?<!::)(?<!->){name}\b", code) for name in names)


def has_local_include(source: Path) -> bool:
    names = re.findall(r'^#include "(.+)"', source.read_text(), re.M)
    return any((source.parent / name).exists() for name in names)


def pasted(source: Path, number: int) -> str:
    # bugprone-exception-escape holds main to the same rule as a noexcept function.
    text = re.sub(
        r"^int main(\(.*?\)) \{", rf"int main{number}\1 noexcept {{", source.read_text(), flags=re.M
    )
    return f'#line 1 "{source}"\n{text}\n{without_macros(source)}'


class Linter:
    def __init__(self, build: Path, scratch: Path) -> None:
        self.build = build
        self.scratch = scratch
        self.flags: dict[Path, list[str]] = {}
        for entry in json.loads((build / "compile_commands.json").read_text()):
            file = Path(entry["directory"], entry["file"])
            for source in map(Path.resolve, sources_in(file) if is_unity(file) else [file]):
                if build not in source.parents:
                    self.flags[source] = flags_of(entry["command"])

    def groups(self, sources: list[Path]) -> list[Batch]:
        alike = defaultdict(list)
        for source in sorted(sources):
            key = [flag for flag in self.flags[source] if not flag.startswith("-I")]
            if may_have_unused_using(source):
                key.append(str(source))
            elif has_local_include(source):
                key.append(str(source.parent))
            alike[tuple(key)].append(source)
        groups = []
        for files in alike.values():
            count = -(-len(files) // BATCH_SIZE)
            size = -(-len(files) // count)
            groups += [files[start : start + size] for start in range(0, len(files), size)]
        return groups

    def unit(self, batch: Batch) -> tuple[Path, list[str]]:
        """The file to compile for this batch, and its flags."""
        flags = [*self.flags[batch[0]], "-w", "-pthread"]
        if len(batch) == 1:
            return batch[0], flags
        flags += {flag: 0 for source in batch for flag in self.flags[source] if flag[:2] == "-I"}
        if has_local_include(batch[0]):
            flags += ["-iquote", os.path.relpath(batch[0].parent, self.build)]
        file = self.scratch / f"batch{list(self.flags).index(batch[0])}.cpp"
        file.write_text("".join(pasted(source, number) for number, source in enumerate(batch)))
        return file, flags

    def failure_of(self, *command: str | Path) -> str | None:
        result = subprocess.run(
            command, cwd=self.build, capture_output=True, text=True, check=False
        )
        return (result.stdout or result.stderr) if result.returncode else None

    def errors_of(self, batch: Batch) -> str | None:
        file, flags = self.unit(batch)
        return self.failure_of("clang++", "-fsyntax-only", "-ferror-limit=0", *flags, file)

    def tidy(self, batch: Batch, *options: str) -> str | None:
        file, flags = self.unit(batch)
        # HeaderFilterRegex expects paths that are relative to the build.
        name = os.path.relpath(file, self.build) if len(batch) == 1 else file
        return self.failure_of(
            "clang-tidy", "-quiet", f"--config-file={CONFIG}", *options, name, "--", *flags
        )

    def suspects(self, batch: Batch, report: str) -> tuple[Batch, list[str]]:
        """The files that a batch's report may be about, and the options to check them with."""
        findings = FINDING.findall(report)
        checks = {name for *_, names in findings for name in names.split(",") if name[0] != "-"}
        if not checks or "clang-diagnostic-error" in checks:
            return batch, []
        options = ["--checks=-*," + ",".join(checks)]
        if any(Path(file).parent != self.scratch for file, *_ in findings):
            return batch, options
        owners = [source for source in batch for _ in range(pasted(source, 0).count("\n"))]
        return sorted({owners[int(line) - 1] for _, line, _ in findings}), options

    def check(self, batch: Batch) -> bool:
        report = self.tidy(batch)
        if report is None:
            return True
        reports = [report]
        if len(batch) > 1:
            sources, options = self.suspects(batch, report)
            alone = [self.tidy([source], *options) for source in sources]
            reports = [report for report in alone if report is not None]
        for report in dict.fromkeys(reports):
            print(report, flush=True)
        return not reports


def main(build: Path, chosen: list[Path]) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        linter = Linter(build, Path(scratch))
        for source in chosen:
            if source not in linter.flags:
                sys.exit(f"{source} is not compiled by Meson, so clang-tidy has no flags for it")
        groups = linter.groups(list(set(chosen) or linter.flags))
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            parts = pool.map(lambda group: split(group, linter.errors_of), groups)
            batches = sorted((batch for part in parts for batch in part), key=len, reverse=True)
            results = list(pool.map(linter.check, batches))
    print(f"{sum(map(len, batches))} files in {len(batches)} translation units", file=sys.stderr)
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), [Path(name).resolve() for name in sys.argv[2:]]))
