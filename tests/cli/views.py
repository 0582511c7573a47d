"""What the tests of events, pages and traces share."""

import contextlib
import os
import pty
import re
import subprocess
import sys
import unicodedata
from pathlib import Path

HOST = Path(__file__).with_name("views_host.py")
# How the name that views_host.py calls HOSTILE must be shown.
SHOWN = (
    "evil</script></style></title><img src=x onerror=alert(1)>\"'&amp;"
    r"\x1b[35m\x1b]0;t\x07\x0aNo failure\x0d\xc2\x9b\xe2\x80\xae\xe2\x80\x8f\xff"
)
COLOUR = re.compile(r"\x1b\[(?:0|1|2|1;31|32|33|36)m")


def record(guard, story, *arguments, fault="scatter", flags=(), **variables):
    """Runs a story of views_host.py, and gives its log."""
    before = set(guard.log_files())
    command = [sys.executable, "-S", HOST, story, *arguments]
    result = guard.run(*command, flags=["--fault", fault, *flags], **variables)
    assert result.returncode == 0, result.stderr
    (log,) = set(guard.log_files()) - before
    return log


def record_hang(guard):
    command = [sys.executable, "-S", HOST, "fault"]
    guard.run(*command, SIMGPU_HANG="scatter", GPUGUARD_HANG="1s", GPUGUARD_EXIT_ON="hang")


def on_terminal(guard, *arguments, **variables):
    """The command's stdout and stderr, as a terminal gets them."""
    reader, terminal = pty.openpty()
    environment = guard.environment()
    environment.pop("NO_COLOR", None)
    environment |= {"TERM": "xterm"} | variables
    command = [guard.command, *map(str, arguments)]
    output = b""
    with subprocess.Popen(command, env=environment, stdout=terminal, stderr=terminal):
        os.close(terminal)
        # Linux gives an error in place of the end of the file.
        with contextlib.suppress(OSError):
            while more := os.read(reader, 65536):
                output += more
    os.close(reader)
    return output.decode().replace("\r\n", "\n")


def steering(text):
    """The characters that do something other than show."""
    return {c for c in text if c != "\n" and unicodedata.category(c) in ("Cc", "Cf", "Zl", "Zp")}
