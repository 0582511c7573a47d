"""Names and paths that would steer a terminal are shown as text by every subcommand."""

import json
import re
import sys

import pytest
from conftest import Guard
from views import COLOUR, HOST, SHOWN, on_terminal, steering

NAME = "odd\x1b[35m\x1b]0;t\x07\nNo failure\r\u009b\u202e\u200f\udcff"
NAME_SHOWN = r"odd\x1b[35m\x1b]0;t\x07\x0aNo failure\x0d\xc2\x9b\xe2\x80\xae\xe2\x80\x8f\xff"


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """The kernel, its source file and function, the command line and the log folder are hostile."""
    guard = Guard(tmp_path_factory.mktemp("hostile"))
    guard.logs = guard.folder / NAME
    result = guard.run(
        sys.executable,
        "-S",
        HOST,
        "hostile",
        NAME,
        flags=["--fault", "evil*"],
        GPUGUARD_TRACE="stderr",
    )
    guard.stderr = result.stderr
    return guard


def check(output):
    text = COLOUR.sub("", output)
    assert steering(text) == set()
    assert "\ufffd" not in text
    assert not re.search("^No failure", text, re.MULTILINE)
    return text


def test_the_verdict_and_the_trace(hostile):
    assert "Faulting kernel" in hostile.stderr
    assert "\x1b" not in hostile.stderr
    assert SHOWN[:90] in check(hostile.stderr)


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        (["report"], SHOWN),
        (["events"], SHOWN[:90]),
        (["memory"], SHOWN[:30]),
        (["events", "--kind", NAME], NAME_SHOWN.lower()),
        (["events", "--last", NAME], NAME_SHOWN),
        (["export", "-o", f"/{NAME}/{NAME}"], NAME_SHOWN),
    ],
)
def test_text(hostile, arguments, shown):
    assert shown in check(on_terminal(hostile, *arguments))


@pytest.mark.parametrize("arguments", [["report", "--json"], ["memory", "--json"], ["export"]])
def test_json(hostile, arguments):
    output = hostile.cli(*arguments).stdout
    assert "evil" in json.dumps(json.loads(check(output)))


def test_a_hostile_argument_to_any_subcommand(hostile):
    listing = hostile.cli("--help").stdout.split("Subcommands:\n")[1].split("\n\n")[0]
    names = re.findall(r"^  (\w+)", listing, re.MULTILINE)
    assert "export" in names
    for name in names:
        result = hostile.cli(name, NAME, *(["sync=1"] if name == "set" else []))
        assert result.returncode != 0
        assert "odd" in check(result.stdout + result.stderr), name


def test_a_streamed_event_equals_the_same_call_in_a_report(hostile):
    lines = check(hostile.cli("events", "--json").stdout).splitlines()
    events = {event["sequence"]: event for event in map(json.loads, lines)}
    (process,) = json.loads(hostile.cli("report", "--json").stdout)["processes"]
    (fault,) = process["findings"]
    for call in fault["reported_by"], fault["suspects"][0]:
        event = events[call["sequence"]]
        assert event == {key: (process | call)[key] for key in event}
