"""The gpuguard command, which is a native program inside this package."""

import contextlib
import os
import signal
import sys


def _environment_at_start() -> "dict[bytes, bytes]":
    """In the C locale Python sets LC_CTYPE, which a job under `gpuguard run` must not inherit."""
    environment = dict(os.environb)
    with contextlib.suppress(OSError), open("/proc/self/environ", "rb") as file:
        entries = file.read().split(b"\0")
        environment.pop(b"LC_CTYPE", None)
        for name, _, value in (entry.partition(b"=") for entry in entries):
            if name == b"LC_CTYPE":
                environment[name] = value
    return environment


def main() -> None:
    command = os.path.join(os.path.dirname(os.path.abspath(__file__)), "lib", "gpuguard")
    environment = _environment_at_start()
    if sys.argv[1:2] == ["doctor"]:
        environment[b"_GPUGUARD_PYTHON"] = os.fsencode(sys.executable)
    # Python ignores these, and exec would pass that on.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execve(command, ["gpuguard", *sys.argv[1:]], environment)
    except OSError as error:
        print(
            f"gpuguard: cannot run {command}: {error.strerror}; install gpuguard with pip",
            file=sys.stderr,
        )
        sys.exit(2)


if __name__ == "__main__":
    main()
