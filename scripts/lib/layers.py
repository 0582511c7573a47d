"""Usage: layers.py ROOT

Prints each #include that breaks the layering of docs/internals/architecture.md, and fails if there
is one.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Each includes only itself and those before it. The public header stands alone, so it comes first.
LAYERS = ("include", "base", "log", "model", "analysis", "preload", "hooks", "relink", "cli")
SUFFIXES = (".c", ".cpp", ".h", ".inc", ".in")
INCLUDE = re.compile(r'\s*#\s*include\s*["<](.+?)[">]')

# A file's folders, from its layer down: ("preload", "policy", "oom").
Place = tuple[str, ...]


def place_of(path: Path) -> Place:
    folders = path.parent.parts
    return folders[1:] if folders[:1] == ("src",) else folders


def policy_of(place: Place) -> str | None:
    return place[2] if place[:2] == ("preload", "policy") and len(place) > 2 else None


def broken_rule(source: Place, target: Place) -> str | None:
    if LAYERS.index(target[0]) > LAYERS.index(source[0]):
        return f"{source[0]} lies below {target[0]}"
    if source[0] == "cli" and target[0] in ("preload", "hooks", "relink"):
        return "the command includes nothing of the preload"
    if source[0] == "preload" and target[0] == "analysis" and source[1:2] != ("verdict",):
        return "in the preload, only verdict includes analysis"
    if source[:2] == ("preload", "policy") and target[:2] == ("preload", "engine"):
        return "a policy does not include the engine"
    if source[:2] == ("preload", "policy") and policy_of(target) not in (None, policy_of(source)):
        return "a policy does not include another"
    return None


def violations_in(root: Path, file: Path) -> Iterator[str]:
    source = place_of(file)
    if not source or source[0] not in LAYERS:
        yield f"{file}: its folder is in no layer"
        return
    for number, line in enumerate((root / file).read_text().splitlines(), 1):
        if not (include := INCLUDE.match(line)):
            continue
        beside = Path(os.path.normpath(file.parent / include[1]))
        target = place_of(beside if (root / beside).is_file() else Path(include[1]))
        if target and target[0] in LAYERS and (rule := broken_rule(source, target)):
            yield f"{file}:{number}: includes {include[1]}, but {rule}"


def main(root: Path) -> int:
    files = [file for top in ("src", "hooks") for file in (root / top).rglob("*")]
    sources = sorted(file.relative_to(root) for file in files if file.suffix in SUFFIXES)
    if not sources:
        sys.exit(f"there are no sources in {root}")
    found = [violation for source in sources for violation in violations_in(root, source)]
    for violation in found:
        print(violation)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
