import pytest
from conftest import Guard
from views import COLOUR, on_terminal, record


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    guard = Guard(tmp_path_factory.mktemp("trained"))
    record(guard, "train")
    return guard


def kernels(events):
    return [event["kernel"] for event in events]


def test_kinds_come_as_lists_or_repeats_and_leave_the_logs_alone(trained):
    wanted = [event for event in trained.events() if event["kind"] in ("alloc", "set")]
    assert len(wanted) == 9
    assert trained.events("--kind", "alloc, Set") == wanted
    assert trained.events("--kind", "alloc", "--kind=set", trained.logs) == wanted


@pytest.mark.parametrize(
    ("selector", "wanted"),
    [
        ("fill", ["fill"] * 4),
        ("[fp]*", ["prepare"] + ["fill"] * 4),
        ("prepare,reduce", ["prepare", "void ops::reduce<float>(float*)"]),
        ("launch:2-3", ["fill", "scale"]),
    ],
)
def test_kernels_are_chosen_as_in_the_settings(trained, selector, wanted):
    assert kernels(trained.events("--kernel", selector)) == wanted


def test_threads_and_streams(trained):
    (reduce,) = trained.events("--kernel", "reduce")
    assert trained.events("--thread", reduce["thread"], "--kind", "launch") == [reduce]
    same_stream = trained.events("--stream", reduce["stream"], "--kind", "launch")
    assert kernels(same_stream) == ["scale"] * 4 + [reduce["kernel"]]
    assert kernels(trained.events("--stream", "default", "--kind", "launch")) == ["prepare"]


def test_errors(trained):
    assert [event["kind"] for event in trained.events("--errors")] == ["free"]


def test_not_ready_is_no_error(guard):
    record(guard, "poll", SIMGPU_HANG="scatter")
    assert 600 in [event["status"] for event in guard.events()]
    assert guard.events("--errors") == []


def test_last_counts_what_passes(trained):
    assert trained.events("--last", 2, "--kernel", "fill") == trained.events("--kernel", "fill")[2:]


def test_no_match_says_so(trained):
    result = trained.cli("events", "--kernel", "ill")
    assert (result.returncode, result.stdout) == (0, "")
    assert "no call passes" in result.stderr


@pytest.mark.parametrize(
    ("flag", "value", "hint"),
    [
        ("--kind", "lunch", "launch"),
        ("--kind", "", "launch"),
        ("--kernel", "launch:9-1", "FROM-TO"),
        ("--thread", "main", "number"),
        ("--stream", "0", "default"),
    ],
)
def test_a_bad_filter_is_an_error(trained, flag, value, hint):
    result = trained.cli("events", flag, value)
    assert (result.returncode, result.stdout) == (2, "")
    assert flag in result.stderr
    assert hint in result.stderr


@pytest.mark.parametrize("command", ["report", "events", "memory"])
def test_colour_only_on_a_terminal_that_wants_it(trained, command):
    plain = trained.cli(command, TERM="xterm").stdout
    assert "\x1b" not in plain
    coloured = on_terminal(trained, command)
    assert COLOUR.search(coloured)
    assert COLOUR.sub("", coloured) == plain
    assert on_terminal(trained, command, NO_COLOR="1") == plain
    assert on_terminal(trained, command, TERM="dumb") == plain
    assert "\x1b" not in on_terminal(trained, command, "--json")


def test_red_is_for_failures(guard):
    record(guard, "fault")
    red = "\x1b[1;31m"
    assert f"{red}gpuguard: illegal memory access" in on_terminal(guard, "report")
    lines = on_terminal(guard, "events").splitlines()
    assert [red in line for line in lines] == ["-> ok" not in line for line in lines]


def test_a_report_is_coloured_by_the_role_of_each_line(guard):
    log = record(guard, "fault")
    assert "\x1b[36m  To name the kernel" in on_terminal(guard, "report")
    log.unlink()
    log = record(guard, "train")
    assert "\x1b[32mNo failure found" in on_terminal(guard, "report")
    log.write_bytes(log.read_bytes()[:8192])
    assert "\x1b[33mNo failure in what is left" in on_terminal(guard, "report")
