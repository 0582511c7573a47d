import contextlib
import fcntl
import os
import pty
import re
import select
import shutil
import signal
import subprocess
import sys
import termios
import time
from pathlib import Path

import pytest

JOB = [sys.executable, Path(__file__).with_name("gpu_job.py")]
VANISHED = "vanished with GPU work in flight"

# Names each signal as it arrives, until SIGWINCH, which is taken last for its high number.
LISTENER = """
import os, signal, sys
heard = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, heard | {signal.SIGWINCH})
if sys.argv[1:]:
    os.setsid()
print(os.getpid(), flush=True)
while (number := signal.sigwait(heard | {signal.SIGWINCH})) != signal.SIGWINCH:
    print(signal.Signals(number).name, flush=True)
"""


def run(guard, *arguments, **variables):
    return guard.execute(guard.simulated(guard.command, "run", *arguments), **variables)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def state_of(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    return "Z"


def children_of(pid):
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(") ")[2].split()[1])
    return [child for child, parent in parents.items() if parent == pid]


class Listener:
    """The listening job under `gpuguard run`."""

    def __init__(self, guard, *arguments, **options):
        self.run = subprocess.Popen(
            [guard.command, "run", "--", sys.executable, "-c", LISTENER, *arguments],
            env=guard.environment(),
            stdout=subprocess.PIPE,
            bufsize=0,
            **options,
        )
        self.pid = int(self.line())
        wait_until(lambda: len(children_of(self.run.pid)) == 2)

    def line(self):
        assert select.select([self.run.stdout], [], [], 60)[0]
        return self.run.stdout.readline().decode().strip()

    def hears_once(self, name, send):
        """With `run` held up, so that a second signal cannot merge with the first."""
        self.run.send_signal(signal.SIGSTOP)
        wait_until(lambda: state_of(self.run.pid) == "T")
        send()
        assert self.line() == name
        self.run.send_signal(signal.SIGCONT)
        self.hears_no_more()

    def hears_no_more(self):
        self.run.send_signal(signal.SIGWINCH)
        assert self.run.communicate(timeout=60)[0] == b""
        assert self.run.returncode == 0


@pytest.fixture
def listen(guard):
    started = []

    def start(*arguments, **options):
        started.append(Listener(guard, *arguments, **options))
        return started[-1]

    yield start
    for listener in started:
        listener.run.kill()
        listener.run.wait()


def own_terminal(terminal):
    return {
        "stdin": terminal,
        "start_new_session": True,
        "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    }


def test_a_quiet_job_keeps_its_streams_and_status_and_leaves_nothing(guard):
    result = guard.cli(
        "run", "--", "sh", "-c", "echo out; echo err >&2; exit 7", TMPDIR=guard.folder
    )
    assert (result.returncode, result.stdout, result.stderr) == (7, "out\n", "err\n")
    assert list(guard.folder.iterdir()) == []


def test_every_setting_is_a_flag(guard):
    names = re.findall(r"^  GPUGUARD_(\w+):", guard.cli("--help").stdout, re.MULTILINE)
    assert len(names) > 10
    listing = guard.cli("run", "--help").stdout
    for name in names:
        flag = "--" + name.lower().replace("_", "-")
        assert re.search(rf"{flag}\s", listing)
        result = guard.cli("run", f"{flag}=", "printenv", f"GPUGUARD_{name}")
        assert (result.returncode, result.stdout) == (0, "\n")


@pytest.mark.parametrize(
    ("flags", "sync"),
    [
        (["--sync", "--"], "1"),
        (["--sync"], "1"),
        (["--sync", "*gemm*", "--"], "*gemm*"),
        (["--sync", "a b", "--hang", "30s", "--"], "a b"),
        (["--sync=fill<float, 4>", "--markers"], "fill<float, 4>"),
        (["--sync", "--markers", "--"], "1"),
        (["--sync=a", "--sync=b"], "b"),
        ([], "inherited"),
    ],
)
def test_flags_end_where_the_command_begins(guard, flags, sync):
    script = 'echo "$GPUGUARD_SYNC" "$@"'
    words = ["sh", "-c", script, "sh", "--help", "--", "--sync"]
    result = guard.cli("run", *flags, *words, GPUGUARD_SYNC="inherited")
    assert result.stdout == f"{sync} --help -- --sync\n"


def test_a_relative_folder_holds_wherever_the_job_goes(guard, monkeypatch):
    monkeypatch.chdir(guard.folder)
    run(guard, "--dir", "here", "--", "sh", "-c", 'cd / && exec "$@"', "sh", *JOB)
    assert len(list((guard.folder / "here").glob("*.gpuguard"))) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--oom", "maybe", "echo", "ran"], "--oom maybe is not valid: use auto, throw or return"),
        (["--synk", "echo", "ran"], "did you mean --sync?"),
        (["--races", "echo", "ran"], "did you mean --check races?"),
        (["--hang", "--", "echo", "ran"], "--hang needs a value"),
        (["--sync", "--"], "run needs a command"),
    ],
)
def test_bad_flags_run_nothing(guard, arguments, message):
    result = guard.cli("run", *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_command_that_cannot_run_ends_as_in_a_shell(guard):
    missing = guard.cli("run", "--", "no-such\x1b")
    assert missing.returncode == 127
    assert "no-such\\x1b': command not found" in missing.stderr
    assert "set variables before" in guard.cli("run", "A=1", "true").stderr
    assert "put python before it" in guard.cli("run", "train.py").stderr
    script = guard.folder / "script"
    script.write_text("#!/no/such/shell\n")
    assert guard.cli("run", script).returncode == 126
    script.chmod(0o755)
    assert "its interpreter is missing" in guard.cli("run", script).stderr


def test_other_preloads_stay_and_ours_is_there_once(guard):
    ours = guard.cli("--library-path").stdout.strip()
    assert os.path.samefile(ours, guard.preload)
    result = guard.cli("run", "printenv", "LD_PRELOAD", LD_PRELOAD=f"libm.so.6 {ours}:libdl.so.2")
    assert result.stdout == f"libm.so.6:libdl.so.2:{ours}\n"


@pytest.mark.parametrize("name", ["with space", "with:colon", "$LIB"])
def test_a_library_that_ld_preload_cannot_name(guard, name):
    top = guard.folder / name
    (top / "meson-private").mkdir(parents=True)
    command = shutil.copy(guard.command, top)
    assert "libgpuguard.so is missing" in guard.execute([command, "run", "true"]).stderr
    library = shutil.copy(guard.preload, top)
    result = guard.execute(guard.simulated(command, "run", *JOB), TMPDIR=guard.folder)
    assert (result.returncode, result.stderr) == (0, "")
    assert len(guard.log_files()) == 1
    link = guard.execute([command, "--library-path"], TMPDIR=guard.folder).stdout.strip()
    assert name not in link
    assert os.path.samefile(link, library)


def test_a_fault_is_told_once(guard):
    result = run(guard, "--sync", "--", guard.scenario("out_of_bounds_cuda"))
    assert result.returncode == 1
    assert "Faulting kernel (certain, by sync mode): scatter<float>" in result.stderr
    assert result.stderr.count("gpuguard:") == 1


def test_rocms_abort_is_told_once(guard):
    script = 'ulimit -c 0; exec "$0" past'
    result = run(guard, "sh", "-c", script, guard.build / "tests/preload/rocm/faults")
    assert result.returncode == -signal.SIGABRT
    assert result.stderr.count("gpuguard:") == 1


def test_a_verdict_that_went_to_a_file_is_told_again(guard):
    program = guard.scenario("out_of_bounds_cuda")
    result = run(guard, "--sync", "--", "sh", "-c", '"$0" 2>/dev/null', program)
    assert result.stderr.count("Faulting kernel (certain, by sync mode)") == 1


def test_a_verdict_that_came_through_a_pipe_is_only_pointed_to(guard):
    program = guard.scenario("out_of_bounds_cuda")
    result = run(guard, "--", "sh", "-c", '"$0" 2>&1 | cat >&2', program)
    assert result.stderr.count("illegal memory access") == 1
    assert result.stderr.count(f"gpuguard report {guard.log_files()[0]}") == 2


@pytest.mark.parametrize("name", ["SIGKILL", "SIGABRT", "SIGTERM"])
def test_a_job_that_dies_gets_its_verdict(guard, name, monkeypatch):
    monkeypatch.chdir(guard.folder)
    result = run(guard, *JOB, "work", "oom", name)
    assert (result.returncode, result.stdout) == (-signal.Signals[name], "")
    assert result.stderr.count(VANISHED) == 1
    assert result.stderr.count("gpuguard: out of memory") == 1
    assert "in <module>    runtime.cudaMemsetAsync(block" in result.stderr


def test_a_killed_job_with_no_finding_says_so(guard):
    result = run(guard, *JOB, "SIGKILL")
    assert "signal 9 (Killed), with no GPU failure on record" in result.stderr
    assert run(guard, "--verbosity", "quiet", *JOB, "work", "SIGKILL").stderr == ""


def test_a_job_that_succeeds_is_not_said_to_have_vanished(guard):
    result = run(guard, *JOB, "work", "_exit")
    assert (result.returncode, result.stderr) == (0, "")
    result = run(guard, "sh", "-c", '"$@"; true', "sh", *JOB, "work", "SIGTERM")
    assert (result.returncode, VANISHED in result.stderr) == (0, False)


def test_another_jobs_failure_in_the_same_folder_is_left_out(guard):
    ours = subprocess.Popen(
        guard.simulated(guard.command, "run", *JOB, "wait"),
        env=guard.environment(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    assert ours.stdout.readline() == b"ready\n"
    guard.run(*JOB, "work", "SIGKILL")
    assert ours.communicate(timeout=60) == (b"", b"")
    assert len(guard.log_files()) == 2


def test_a_log_is_found_where_the_job_itself_put_it(guard):
    result = run(guard, "env", f"GPUGUARD_DIR={guard.folder}/own", *JOB, "work", "SIGKILL")
    assert f"gpuguard report {guard.folder}/own/" in result.stderr


def test_a_killed_jobs_log_for_a_network_folder_is_found(guard):
    preload = guard.scenario("logs_are_on_nfs.so")
    result = run(guard, *JOB, "work", "SIGKILL", LD_PRELOAD=preload, TMPDIR=guard.folder)
    assert VANISHED in result.stderr


def test_killed_ranks_do_not_bury_the_first_failure(guard):
    script = """export WORLD_SIZE=3 TORCHELASTIC_RUN_ID=seven
        RANK=0 "$@" work SIGTERM & RANK=2 "$@" work SIGTERM & RANK=1 "$0"; wait; exit 1"""
    result = run(guard, "sh", "-c", script, guard.scenario("out_of_bounds_cuda"), *JOB)
    assert result.stderr.count("gpuguard: illegal memory access") == 1
    assert "First failure: rank 1" in result.stderr
    assert "ranks 0, 2" in result.stderr
    assert VANISHED not in result.stderr


def test_the_full_report_is_of_this_job_alone(guard):
    guard.run(guard.scenario("out_of_bounds_cuda"))
    script = 'for rank in 0 1 2; do RANK=$rank WORLD_SIZE=3 "$@" oom; done; exit 1'
    result = run(guard, "sh", "-c", script, "sh", *JOB)
    guard.run(guard.scenario("out_of_bounds_cuda"))
    words = result.stderr.rpartition("Full report: gpuguard report ")[2].split()
    assert [process["rank"] for process in guard.report(*words)["processes"]] == [0, 1, 2]
    assert "no such log" in guard.cli("report", "--run-of", guard.logs / "absent").stderr


# Sends a signal, or one to the whole group, as fast as it can.
STORM = """
import os, sys
print(flush=True)
while True:
    os.kill(int(sys.argv[1]), int(sys.argv[2]))
"""


@pytest.mark.parametrize("storm", [signal.SIGHUP, signal.SIGUSR1, signal.SIGRTMIN])
@pytest.mark.parametrize("to_group", [False, True])
def test_no_storm_of_signals_keeps_another_from_the_job(guard, storm, to_group):
    ignoring = ["env", f"--ignore-signal={storm:d}"]
    command = [guard.command, "run", *ignoring, "sh", "-c", "echo; exec sleep 600"]
    options = {"stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(command, env=guard.environment(), **options) as job:
        job.stdout.readline()
        words = [str(-job.pid if to_group else job.pid), f"{storm:d}"]
        # Real-time signals queue up, and must not use up this user's allowance.
        script = STORM + "    __import__('time').sleep(0.001)\n" * (storm == signal.SIGRTMIN)
        with subprocess.Popen([sys.executable, "-c", script, *words], **options) as sender:
            try:
                sender.stdout.readline()
                time.sleep(0.2)
                job.send_signal(signal.SIGRTMAX if storm == signal.SIGRTMIN else signal.SIGTERM)
                assert -job.wait(20) in (signal.SIGTERM, signal.SIGRTMAX)
            finally:
                sender.kill()
                job.kill()


def test_signals_to_run_reach_the_job(listen):
    listener = listen()
    for name in ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGTERM"):
        listener.run.send_signal(signal.Signals[name])
        assert listener.line() == name
    listener.hears_no_more()


def test_ctrl_c_arrives_once(listen):
    keyboard, terminal = pty.openpty()
    listen(**own_terminal(terminal)).hears_once("SIGINT", lambda: os.write(keyboard, b"\x03"))


def test_ctrl_c_reaches_a_job_that_has_left_the_terminal(listen):
    keyboard, terminal = pty.openpty()
    listener = listen("leave", **own_terminal(terminal))
    os.write(keyboard, b"\x03")
    assert listener.line() == "SIGINT"
    listener.hears_no_more()


def test_a_signal_to_the_whole_group_arrives_once(listen):
    listener = listen(start_new_session=True)
    listener.hears_once("SIGTERM", lambda: os.killpg(listener.run.pid, signal.SIGTERM))


def test_a_signal_to_run_alone_still_arrives_after_one_to_the_group(listen):
    listener = listen(start_new_session=True)
    os.killpg(listener.run.pid, signal.SIGTERM)
    assert listener.line() == "SIGTERM"
    time.sleep(0.5)  # Two that come together may merge.
    listener.run.terminate()
    assert listener.line() == "SIGTERM"
    listener.hears_no_more()


def relay_of(listener):
    [relay] = set(children_of(listener.run.pid)) - {listener.pid}
    wait_until(lambda: Path(f"/proc/{relay}/comm").read_text() == "signal-relay\n")
    return relay


def test_a_signal_to_each_process_of_a_cgroup_arrives_once(listen):
    listener = listen()
    everyone = [listener.run.pid, listener.pid, relay_of(listener)]
    listener.hears_once("SIGUSR1", lambda: [os.kill(pid, signal.SIGUSR1) for pid in everyone])


def test_a_search_for_gpuguard_does_not_find_the_relay(listen):
    words = Path(f"/proc/{relay_of(listen())}/cmdline").read_bytes()
    assert words.rstrip(b"\0") == b"signal-relay"


def test_signals_arrive_without_the_relay(listen):
    listener = listen()
    relay = relay_of(listener)
    os.kill(relay, signal.SIGKILL)
    wait_until(lambda: state_of(relay) == "Z")
    listener.run.terminate()
    assert listener.line() == "SIGTERM"
    listener.hears_no_more()


def test_continuing_run_alone_continues_a_stopped_group(listen):
    listener = listen(start_new_session=True)
    everyone = [listener.run.pid, listener.pid, relay_of(listener)]
    os.killpg(listener.run.pid, signal.SIGSTOP)
    wait_until(lambda: {state_of(pid) for pid in everyone} == {"T"})
    listener.run.send_signal(signal.SIGCONT)
    listener.hears_no_more()


def test_both_stop_and_continue_together(listen):
    listener = listen(preexec_fn=os.setpgrp)
    for send in (os.killpg, os.kill) * 10:
        send(listener.run.pid, signal.SIGTSTP)
        wait_until(lambda: state_of(listener.run.pid) == state_of(listener.pid) == "T")
        send(listener.run.pid, signal.SIGCONT)
        wait_until(lambda: state_of(listener.pid) != "T")
    listener.hears_no_more()


def test_a_full_stderr_does_not_keep_run_from_ending(guard):
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    command = guard.simulated(guard.command, "run", guard.scenario("ends"), "kill")
    result = subprocess.run(
        command, env=guard.environment(), stderr=writer, timeout=30, check=False
    )
    os.close(reader)
    os.close(writer)
    assert result.returncode == -signal.SIGKILL


def test_killing_run_kills_the_job(listen):
    listener = listen()
    children = children_of(listener.run.pid)
    listener.run.kill()
    wait_until(lambda: all(state_of(pid) == "Z" for pid in children))


def test_as_a_containers_first_process(guard):
    container = ["unshare", "--pid", "--fork", "--mount-proc"]
    if guard.execute([*container, "true"]).returncode != 0:
        pytest.skip("this user cannot make a PID namespace")
    command = guard.simulated(*container, guard.command, "run", *JOB, "work", "wait")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=guard.environment(), text=True, **pipes) as outside:
        assert outside.stdout.readline() == "ready\n"
        os.kill(children_of(outside.pid)[0], signal.SIGTERM)
        assert outside.wait(timeout=60) == 128 + signal.SIGTERM
        assert VANISHED in outside.stderr.read()


def test_the_job_inherits_signals_as_if_run_were_not_there(guard):
    start = ["env", "--ignore-signal=HUP,CHLD", "--block-signal=USR1"]
    show = ["grep", "^Sig[BI]", "/proc/self/status"]
    wrapped = guard.execute([*start, guard.command, "run", *show])
    assert (wrapped.returncode, wrapped.stdout) == (0, guard.execute([*start, *show]).stdout)


def test_a_keyword_is_a_flags_value_even_without_the_dashes(guard):
    assert guard.cli("run", "--check", "races", "printenv", "GPUGUARD_CHECK").stdout == "races\n"
    assert guard.cli("run", "--check", "printenv", "GPUGUARD_CHECK").stdout == "1\n"
