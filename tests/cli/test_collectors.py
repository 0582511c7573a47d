"""The verdict in the error's own text, as a line of JSON, and in callbacks."""

import json
import subprocess
import sys

import pytest
from conftest import ROOT
from live_support import start_fixture  # noqa: F401

SOURCE = ROOT / "tests/cli/checks_errors.cu"
LAUNCH = next(n for n, line in enumerate(SOURCE.read_text().splitlines(), 1) if "<<<" in line)
VENDORS_WORDS = "cudaErrorIllegalAddress: an illegal memory access was encountered"
ERROR_TEXT = """
    def error_text(code):
        text = ctypes.c_char_p()
        driver.cuGetErrorString(code, ref(text))
        return text.value.decode()
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    program = tmp_path_factory.mktemp("server") / "server"
    build = [ROOT / "tests/sim/build-cuda", SOURCE, program, f"-I{ROOT}/src/include"]
    subprocess.run(build, check=True)
    return program


def told(result):
    lines = result.stdout.splitlines()
    return [json.loads(line[5:]) for line in lines if line.startswith("told ")]


def test_a_check_macro_prints_the_kernel_its_line_and_the_log(guard, server):
    error, other = guard.run(server).stdout.splitlines()
    (log,) = guard.log_files()
    assert error == (
        f"{VENDORS_WORDS} [gpuguard: faulting kernel scatter, "
        f"launched at checks_errors.cu:{LAUNCH} in main; log: {log}]"
    )
    assert other == "other: misaligned address"


@pytest.mark.parametrize("flags", [[], ["-no-pie"]])
def test_nvidias_static_runtime_gives_it_too(guard, flags):
    program, source = guard.folder / "static", ROOT / "tests/cli/static_texts.c"
    archive = guard.downloads / "toolkits/cuda13/lib/libcudart_static.a"
    subprocess.run(["gcc", *flags, source, archive, "-lstdc++", "-o", program], check=True)
    before, after, other = guard.run(program, flags=["--fault", "bad"]).stdout.splitlines()
    assert (before, other) == (VENDORS_WORDS, "cudaErrorMisalignedAddress: misaligned address")
    assert after.startswith(f"{VENDORS_WORDS} [gpuguard: faulting kernel bad, launched at ")


def test_an_assert_that_gives_only_a_name_is_told_as_that(start):
    host = start(SIMGPU_FAULT_CODE=710, SIMGPU_FAULT_ASSERT="bad")
    host(ERROR_TEXT)
    host("launch('one', 'bad', 'two', 'bad'), wait()")
    blame = "not certain, but the assert's function has the name of bad, launched at live_host.py:"
    assert f"[gpuguard: {blame}" in host("error_text(710)")


def test_quiet_leaves_the_text_alone_but_still_calls_back(guard, server):
    result = guard.run(server, "log", GPUGUARD_VERBOSITY="quiet", GPUGUARD_FORMAT="json")
    assert f"\n{VENDORS_WORDS}\n" in result.stdout
    assert (result.stderr, [one["kind"] for one in told(result)]) == ("", ["fault"])


@pytest.mark.parametrize(
    ("kernels", "blame"),
    [
        (["bad", "one"], "2 suspects: bad at live_host.py:"),
        (["one", "two", "bad", "three"], "4 suspects, from one at live_host.py:"),
    ],
)
def test_the_text_claims_no_more_than_the_verdict(start, kernels, blame):
    host = start()
    host(ERROR_TEXT)
    before = host("error_text(700)")
    host(f"launch(*{kernels}), wait()")
    assert host("error_text(700)").startswith(f"{before} [gpuguard: {blame}")


def test_the_text_is_short_and_is_no_format(guard, start):
    host = start(GPUGUARD_DIR=guard.folder / ("d" * 250))
    host(ERROR_TEXT)
    host(r"gpuguard.set_label('é' * 99), launch('bad%n\n' + 'x' * 5000), wait()")
    text = host("error_text(700)")
    assert len(text.encode()) < 512
    assert r"faulting kernel bad\x25n\x0axxx" in text
    assert text.endswith("gpuguard list shows the log]")


def test_the_json_line_is_the_reports_finding(guard, server):
    result = guard.run(server, "log", GPUGUARD_FORMAT="JSON")
    (line,) = map(json.loads, result.stderr.splitlines())
    (process,) = guard.report()["processes"]
    assert line.items() >= process["findings"][0].items()
    assert [line[key] for key in ("pid", "log")] == [process[key] for key in ("pid", "log")]
    assert "illegal memory access" in line["message"]
    assert told(result) == [line]


def test_a_long_line_is_cut_down_and_stays_json(start):
    host = start(GPUGUARD_FORMAT="json")
    host("launch('bad', *(f'kernel{n}' for n in range(100))), wait()")
    (line,) = host.stderr().splitlines()
    finding = json.loads(line)
    assert len(line) < 32_100
    assert len(finding["suspects"]) + finding["omitted_suspects"] == 101
    assert finding["suspects"][0]["site"]["truncated"]
    assert len(host("findings()")[0]["details"]["suspects"]) == 101


def test_run_prints_json_for_a_process_that_was_killed(guard, start):
    command = [guard.command, "run", "--format", "json", "--", sys.executable]
    host = start([*command, ROOT / "tests/cli/live_host.py"], LD_PRELOAD=None)
    host("start(), allocate(1 << 50), launch('work')")
    host.send("os.kill(os.getpid(), 9)")
    host.process.wait()
    kinds = [json.loads(line)["kind"] for line in host.stderr().splitlines()]
    assert kinds == ["oom", "unfinished"]


@pytest.mark.parametrize(
    ("how", "status", "kinds"),
    [("log", 86, ["fault"]), ("stuck", 86, ["fault"]), ("ended", 86, []), ("oom", 1, ["oom"])],
)
def test_a_c_callback_runs_before_the_end_but_cannot_put_it_off(guard, server, how, status, kinds):
    result = guard.run(server, how, GPUGUARD_EXIT_ON="fault")
    assert (result.returncode, [one["kind"] for one in told(result)]) == (status, kinds)
    assert ("callback has not returned" in result.stderr) == (how == "stuck")


@pytest.mark.parametrize("library", ["CDLL", "PyDLL"])
def test_a_python_callback_runs_before_the_end_even_if_the_call_holds_the_gil(start, library):
    host = start(GPUGUARD_EXIT_ON="fault")
    host("""
        gpuguard.on_finding(lambda finding: 1 / 0)

        @gpuguard.on_finding
        def log(finding):
            driver.cuCtxSetCurrent(context)
            print(json.dumps([finding.kernel, finding.details["pid"], wait()]), flush=True)
    """)
    code = f"launch('bad'), ctypes.{library}('libcuda.so.1').cuCtxSynchronize()"
    assert host(code) == ["bad", host.pid, 700]
    assert host.process.wait() == 86
    assert "ZeroDivisionError" in host.stderr()
    assert "has not returned" not in host.stderr()


def test_a_call_that_holds_the_gil_does_not_wait_but_pythons_exit_does(start):
    host = start()
    host("""
        @gpuguard.on_finding
        def log(finding):
            threading.Event().wait(0.3)
            print(json.dumps(finding.kind), flush=True)
    """)
    host.send("launch('bad'), ctypes.PyDLL('libcuda.so.1').cuCtxSynchronize(), sys.exit(3)")
    assert (host.read(), host.process.wait()) == ("fault", 3)
    assert "has not returned" not in host.stderr()


def test_a_python_callback_hears_of_a_hang(start):
    host = start(
        SIMGPU_PACE=None, SIMGPU_HANG="stuck", GPUGUARD_HANG="50ms", GPUGUARD_EXIT_ON="hang"
    )
    host("gpuguard.on_finding(lambda one: print(json.dumps(one.kind), flush=True)) and None")
    assert host("launch('stuck'), wait()") == "hang"
    assert host.process.wait() == 87


def test_a_trace_goes_to_stdout(guard, monkeypatch):
    monkeypatch.chdir(guard.folder)
    program = guard.scenario("every_kind_cuda")
    for result in (
        guard.run(program, GPUGUARD_TRACE="STDOUT"),
        guard.run(program, GPUGUARD_TRACE="-"),
        guard.run(guard.command, "run", "--trace=stdout", "--", program, LD_PRELOAD=""),
    ):
        assert "cudaMalloc" in result.stdout
        assert "cudaMalloc" not in result.stderr
    assert [path.name for path in guard.folder.iterdir()] == ["logs"]


def test_a_file_that_got_stdouts_number_gets_no_trace(guard, start):
    host = start(GPUGUARD_TRACE="stdout")
    data = guard.folder / "data"
    host.send(f"os.close(1), os.open('{data}', os.O_WRONLY | os.O_CREAT), launch('a'), os._exit(0)")
    assert (host.process.wait(), data.read_text()) == (0, "")
    assert guard.events()
