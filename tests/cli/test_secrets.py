"""Secrets in the command line and in source. tests/unit/secrets_test.cpp has the spellings."""

import sys

import log_layout as layout
from jobs import RANK

SECRET = "hunter2"
WORDS = ["--max-tokens", "5", "--token", SECRET, f"--api-key={SECRET}", "--tokenizer", "gpt2"]
WORDS += [f"db.password={SECRET}", f'{{"secret": "{SECRET}"}}', f"https://me:{SECRET}@host/a"]


def every_view(guard):
    views = [["report"], ["report", "--json"], ["report", "--html", "-"], ["export"]]
    views += [["list"], ["list", "--json"], ["memory"], ["memory", "--json"], ["events"]]
    return [guard.cli(*view).stdout for view in views]


def test_they_never_enter_the_log(guard):
    guard.run(*RANK, "fault", *WORDS)
    assert SECRET.encode() not in guard.log_files()[0].read_bytes()
    command = guard.report()["processes"][0]["command"]
    assert "--max-tokens 5 --token *** --api-key=*** --tokenizer gpt2" in command


def test_those_in_a_log_of_the_first_release_are_not_shown(guard):
    guard.run(*RANK, "fault")
    [path] = guard.log_files()
    log = bytearray(path.read_bytes())
    layout.remove_seals(log)
    reference = layout.add_text(log, " ".join(["train", *WORDS]))
    log[layout.COMMAND : layout.COMMAND + 4] = reference.to_bytes(4, "little")
    path.write_bytes(log)
    views = every_view(guard)
    assert [view for view in views if SECRET in view or not view] == []
    assert sum("train --max-tokens 5 --token ***" in view for view in views) == 7


def test_those_in_a_quoted_line_of_source_are_not_shown(guard):
    script = guard.folder / "script.py"
    script.write_text(
        "import ctypes\n"
        "def load(**_):\n"
        "    ctypes.CDLL('libcudart.so.13').cudaMalloc(bytes(8), ctypes.c_size_t(1 << 45))\n"
        f"load(token='{SECRET}')\n"
    )
    views = [guard.run(sys.executable, "-S", script).stderr, *every_view(guard)]
    assert "load(token='***')" in views[0]
    assert [view for view in views if SECRET in view] == []
