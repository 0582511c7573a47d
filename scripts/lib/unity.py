"""Usage: unity.py COMPILER ARGUMENT...

A compiler launcher for Meson's unity builds. Files that cannot share a translation unit, as when
their private names collide, are compiled apart and linked into the one object that Meson expects.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from batches import Batch, is_unity, sources_in, split, without_macros


def compile_unity(command: list[str], scratch: Path) -> int:
    *flags, unity = command
    sources = sources_in(Path(unity))
    output, depfile = flags.index("-o") + 1, flags.index("-MF") + 1

    def part(batch: Batch, suffix: str) -> Path:
        return scratch / f"{sources.index(batch[0])}{suffix}"

    def flags_for(batch: Batch) -> list[str]:
        result = flags.copy()
        result[output], result[depfile] = str(part(batch, ".o")), str(part(batch, ".d"))
        return result

    def errors_of(batch: Batch) -> str | None:
        result = subprocess.run(
            # That warning takes every included file for a header.
            [
                *flags_for(batch),
                "-Wno-subobject-linkage",
                "-fdiagnostics-color=never",
                "-xc++",
                "-",
            ],
            input="".join(f'#include "{source}"\n{without_macros(source)}' for source in batch),
            env={**os.environ, "LC_ALL": "C"},
            capture_output=True,
            text=True,
            check=False,
        )
        return result.stderr if result.returncode else None

    # Among others, such a function would take in all that it calls there too, slow paths and all.
    apart = [source for source in sources if "gnu::flatten" in source.read_text()]
    together = [source for source in sources if source not in apart]
    batches = [[source] for source in apart] + split(together, errors_of)
    for batch in batches:
        if len(batch) == 1 and subprocess.call([*flags_for(batch), batch[0]]):
            return 1
    Path(flags[depfile]).write_text("".join(part(batch, ".d").read_text() for batch in batches))
    objects = [part(batch, ".o") for batch in batches]
    return subprocess.call([flags[0], "-r", "-nostdlib", "-o", flags[output], *objects])


if __name__ == "__main__":
    if not is_unity(Path(sys.argv[-1])):
        os.execvp(sys.argv[1], sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(compile_unity(sys.argv[1:], Path(folder)))
