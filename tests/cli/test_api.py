"""The Python package and the public header."""

import json
import subprocess
import sys

import pytest
from live_support import PACKAGE, start_fixture, until  # noqa: F401


def labels(guard):
    launches = [event for event in guard.events() if event["kind"] == "launch"]
    return {event["kernel"]: event.get("label") for event in launches}


@pytest.mark.parametrize("variables", [{"LD_PRELOAD": None}, {"GPUGUARD": 0}])
def test_without_the_preload_they_do_nothing(guard, start, variables):
    host = start(**variables)
    host("""
        with gpuguard.label("step"), gpuguard.sync(), gpuguard.markers("launch:x"):
            gpuguard.set_label("inner")
            launch("bad")
    """)
    assert host("[gpuguard.is_active(), findings(), gpuguard.log_path()]") == [False, [], None]
    assert (host.stderr(), guard.log_files()) == ("", [])


def test_they_start_no_log_and_hold_for_the_first_call(guard, start):
    host = start()
    host("gpuguard.set_label('warm-up'); gpuguard.sync().__enter__()")
    assert host("[gpuguard.is_active(), findings(), gpuguard.log_path()]") == [True, [], None]
    assert guard.log_files() == []
    host("launch('good', 'bad', 'after')")
    (fault,) = host("findings()")
    assert (fault["certain"], fault["kernel"], fault["label"]) == (True, "bad", "warm-up")
    assert [host("gpuguard.log_path()")] == [str(path) for path in guard.log_files()]


def test_labels_nest_and_end_with_their_blocks(guard, start):
    start()("""
        @gpuguard.label("deep")
        def descend(depth):
            descend(depth - 1) if depth else launch("recursive")

        launch("none")
        with gpuguard.label("epoch 1"):
            for step in range(2):
                gpuguard.set_label(f"step {step}")
                try:
                    with gpuguard.label("forward"):
                        launch(f"forward{step}")
                        raise KeyError
                except KeyError:
                    launch(f"caught{step}")
            gpuguard.set_label(None)
            descend(1)
            gpuguard.set_label("last")
        launch("outside")
        first, second = gpuguard.label("first"), gpuguard.label("second")
        first.__enter__(), second.__enter__(), in_thread(first.__exit__)
        launch("crossed")
    """)
    assert labels(guard) == {
        "none": None,
        "forward0": "epoch 1 > step 0 > forward",
        "caught0": "epoch 1 > step 0",
        "forward1": "epoch 1 > step 1 > forward",
        "caught1": "epoch 1 > step 1",
        "recursive": "epoch 1 > deep > deep",
        "outside": None,
        "crossed": "second",
    }


def test_a_thread_borrows_a_label_only_while_there_is_just_one(guard, start):
    start()("""
        def request():
            gpuguard.set_label("request")
            launch("own")
            in_thread(lambda: launch("ambiguous"))

        with gpuguard.label("main"):
            launch("first")
            in_thread(lambda: launch("borrowed"))
            in_thread(request)
            while len(os.listdir("/proc/self/task")) > 1:
                pass
            in_thread(lambda: launch("again"))
        launch("after")
    """)
    assert labels(guard) == {
        "first": "main",
        "borrowed": "main",
        "own": "request",
        "ambiguous": None,
        "again": "main",
        "after": None,
    }
    assert [e["kernel"] for e in guard.events() if e.get("label_inferred")] == ["borrowed", "again"]


def test_every_view_shows_the_label_as_text(guard, start):
    host = start(GPUGUARD_TRACE=guard.folder / "trace")
    host(r"""
        gpuguard.set_label("step\n\x1b[31m\0\udc80é")
        launch("bad")
        gpuguard.set_label("logging")
        wait()
    """)
    shown = r'"step\x0a\x1b[31m\x00\udc80é"'
    report = guard.cli("report").stdout
    for text in host.stderr(), report, host("findings()")[0]["text"]:
        assert f"    during       {shown}\n" in text
        assert 'during "logging", which is not the cause' in text
    for text in guard.cli("events").stdout, (guard.folder / "trace").read_text():
        assert f" during {shown}\n" in text
    assert f'Label:   "logging" in thread {host.pid}' in report
    process = host.report()
    assert process["labels"] == [{"thread": host.pid, "label": "logging"}]
    assert process["findings"][0]["suspects"][0]["label"].startswith("step\n\x1b[31m")
    assert process["findings"][0]["reported_by"]["label"] == "logging"


def test_a_million_labels_take_no_room_and_findings_keep_theirs(guard, start):
    host = start(GPUGUARD_LOG_SIZE="1M", SIMGPU_INSTANT=1)
    host("""
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

        def steps(numbers):
            for step in numbers:
                gpuguard.set_label(f"step {step}")
                if step % 100 == 0:
                    launch("work"), wait()

        with gpuguard.label("loading"):
            launch("first"), allocate(1 << 50), launch("second")
        steps(range(200_000))
    """)
    before = host("resident()")
    host("steps(range(200_000, 1_000_000))")
    assert host("resident()") - before < 1 << 20
    assert [(f["kind"], f["label"]) for f in host("findings()")] == [("oom", "loading")]
    assert host.report()["findings"][0]["label"] == "loading"
    assert host.report()["notices"] == []
    launches = [event for event in guard.events() if event.get("kernel") == "work"]
    kept = [event for event in launches if "label" in event]
    assert 50 < len(kept) < len(launches)
    assert all(event["label"] == f"step {(event['launch'] - 3) * 100}" for event in kept)


@pytest.mark.parametrize("mode", ["sync", "markers"])
def test_a_block_covers_other_threads_and_outlasts_an_inner_one(start, mode):
    host = start()
    host(f"""
        launch("before")
        with gpuguard.{mode}():
            with gpuguard.{mode}("other"):
                launch("inner")
            in_thread(lambda: launch("good", "bad", "after"))
        wait()
    """)
    (fault,) = host("findings()")
    assert (fault["kind"], fault["error"]) == ("fault", "cudaErrorIllegalAddress")
    assert (fault["certain"], fault["kernel"]) == (True, "bad")
    assert fault["site"].startswith("live_host.py:")
    assert host.report()["findings"][0]["proof"] == mode


def test_a_block_ends_with_an_exception_and_leaves_the_setting(start):
    host = start(GPUGUARD_SYNC="chosen")
    host("""
        try:
            with gpuguard.sync():
                raise KeyError
        except KeyError:
            launch("proved", "chosen", "good", "bad"), wait()
    """)
    (fault,) = host.report()["findings"]
    assert sorted(suspect["kernel"] for suspect in fault["suspects"]) == ["bad", "good"]
    assert not host("findings()")[0]["certain"]


def test_a_block_that_begins_inside_a_capture_leaves_it_whole(start):
    host = start()
    host("""
        launch("before")
        stream, graph = new_stream(), pointer()
        launch("busy", stream=stream)
        driver.cuStreamBeginCapture_v2(stream, 0)
        with gpuguard.sync(), gpuguard.markers():
            launch("captured", stream=stream)
            launch("beside")
    """)
    assert host("driver.cuStreamEndCapture(stream, ref(graph))") == 0
    assert host("findings()") == []


def test_misuse_gets_one_warning_and_no_exception(guard, start):
    host = start()
    host("""
        for _ in range(100):
            gpuguard.label("forgotten").__enter__()
            with gpuguard.sync("launch:9-1"):
                launch("one")
    """)
    bad_selector, too_deep = host.stderr().splitlines()
    assert '"launch:9-1" is not valid' in bad_selector
    assert "64 labels open" in too_deep
    assert labels(guard)["one"].endswith("...")


def test_a_forked_child_starts_afresh(guard, start):
    host = start()
    host("""
        with gpuguard.label("parent"):
            if child := os.fork():
                os.waitpid(child, 0)
            else:
                launch("plain")
                gpuguard.set_label("child")
        if not child:
            launch("labelled"), wait(), os._exit(0)
    """)
    assert labels(guard) == {"plain": None, "labelled": "child"}


def test_findings_include_a_hang_in_another_thread(start):
    host = start(SIMGPU_PACE=None, SIMGPU_HANG="stuck", GPUGUARD_HANG="10ms")
    host("gpuguard.set_label('step 3'); launch('stuck'); in_thread(wait, join=False)")
    (hang,) = until(lambda: host("findings()"))
    assert (hang["kind"], hang["kernel"], hang["label"]) == ("hang", "stuck", "step 3")


def test_the_wrong_type_fails_with_or_without_the_preload(guard):
    code = "import gpuguard; gpuguard.sync(print)"
    result = guard.execute([sys.executable, "-c", code], PYTHONPATH=PACKAGE)
    assert "as a decorator, it needs parentheses" in result.stderr


@pytest.mark.parametrize(
    "compiler",
    [
        "gcc -std=c99 -x c",
        "clang -std=c11 -x c -fno-pie -no-pie",
        "g++ -std=c++11 -x c++ -Wold-style-cast -Wzero-as-null-pointer-constant",
    ],
)
def test_the_header_needs_no_linking(guard, compiler):
    program = guard.folder / "program"
    flags = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{guard.root}/src/include"]
    source = guard.root / "tests/cli/uses_header.c"
    subprocess.run([*compiler.split(), *flags, source, "-o", program], check=True)

    plain = guard.run(program, flags=["--fault", "bad"], LD_PRELOAD="")
    assert (plain.returncode, plain.stdout) == (0, "active 0, log 0\n")
    result = guard.run(program, flags=["--fault", "bad"])
    assert result.stdout == (
        "active 1, log 1\nfault cudaErrorIllegalAddress bad, solve > step 2, certain 1\n"
    )
    assert "certain, by sync mode" in result.stderr
    launches = [event for event in guard.events() if event["kind"] == "launch"]
    assert [event.get("label") for event in launches] == 2 * ["solve > step 2"] + [None]


@pytest.mark.downloads
def test_pytorch_backward_is_covered_by_the_block_and_label_around_it(guard):
    result = guard.run(
        guard.python,
        guard.root / "docs/examples/labelled.py",
        flags=["--fault", "*GeluBackward*"],
        PYTHONPATH=PACKAGE,
    )
    assert "certain, by sync mode" in result.stderr
    assert '    during       "step 0 > backward" (inferred)\n' in result.stderr
    summary = json.loads(result.stdout)
    assert (summary["kind"], summary["certain"]) == ("fault", True)
    assert "GeluBackward" in summary["kernel"]
    assert "step 0 > forward" in labels(guard).values()
