"""Usage: tidy.py BUILD_DIR

Runs clang-tidy once on each source file of the build, however many targets compile it.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def check(database: Path, source: Path) -> bool:
    command = ["clang-tidy", "-quiet", "-p", str(database), str(source)]
    # The build's flags are g++'s, and its warnings are g++'s to give.
    command += ["--extra-arg=-w", "--extra-arg=-Wno-unknown-warning-option"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main(build: Path) -> int:
    commands = {}
    for command in json.loads((build / "compile_commands.json").read_text()):
        source = Path(command["directory"], command["file"]).resolve()
        if build not in source.parents:
            commands[source] = command
    database = build / "tidy"
    database.mkdir(exist_ok=True)
    (database / "compile_commands.json").write_text(json.dumps(list(commands.values())))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda source: check(database, source), commands))
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
