"""Groups source files into translation units that compile.

Most of a compiler's time on one of our files goes to the headers and templates that all of them
share. Files are not written to share a unit, though, so the compiler decides which ones can.
"""

import re
from collections.abc import Callable
from pathlib import Path

Batch = list[Path]

BLAMED = re.compile(
    r"^(.+?):\d+:\d+: +(?:(?:fatal )?error:|required from here|note: .* requested here)", re.M
)


def is_unity(file: Path) -> bool:
    """Whether Meson has made this file, to include others."""
    return bool(re.search(r"-unity\d+\.(c|cpp)$", file.name))


def sources_in(unity: Path) -> Batch:
    return [Path(name) for name in re.findall(r"#include *<(.+)>", unity.read_text())]


def stands_alone(source: Path) -> bool:
    """Whether the file is not C++, or has macros that change what its includes mean."""
    text = source.read_text()
    before_last_include = text[: text.rfind("\n#include") + 1]
    return source.suffix != ".cpp" or bool(
        re.search(r"^#(define|undef)", before_last_include, re.M)
    )


def without_macros(source: Path) -> str:
    """The lines that keep the file's own macros from the files after it."""
    names = re.findall(r"^#define (\w+)", source.read_text(), re.M)
    return "".join(f"#undef {name}\n" for name in names)


def split(sources: Batch, errors_of: Callable[[Batch], str | None]) -> list[Batch]:
    """Each source is in one batch of the result: alone, or in one for which errors_of gave None.

    The errors must name the files as `sources` does.
    """
    batches = [[source] for source in sources if stands_alone(source)]
    waiting = [source for source in sources if [source] not in batches]
    while waiting:
        batch = waiting
        while len(batch) > 1 and (errors := errors_of(batch)) is not None:
            blamed = set(map(Path, BLAMED.findall(errors)))
            rest = [source for source in batch if source not in blamed]
            batch = rest if 0 < len(rest) < len(batch) else batch[: len(batch) // 2]
        batches.append(batch)
        waiting = [source for source in waiting if source not in batch]
    return batches
