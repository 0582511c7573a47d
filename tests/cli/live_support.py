"""Processes that the tests of live settings and labels steer while they run."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

HOST = Path(__file__).with_name("live_host.py")
PACKAGE = Path(__file__).resolve().parents[2] / "src/python"


def until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


class Host:
    """By default the GPU runs only what is waited for, and kernels named bad* fault."""

    def __init__(self, guard, number, command=(sys.executable, HOST), **variables):
        self.guard = guard
        self.errors = guard.folder / f"stderr-{number}"
        defaults = {
            "LD_PRELOAD": guard.preload,
            "PYTHONPATH": PACKAGE,
            "SIMGPU_PACE": 0,
            "SIMGPU_FAULT": "bad*",
        }
        chosen = {k: v for k, v in (defaults | variables).items() if v is not None}
        with self.errors.open("w") as errors:
            self.process = subprocess.Popen(
                guard.simulated(*command),
                env=guard.environment(**chosen),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                start_new_session=True,
            )
        self.pid = self.process.pid

    def send(self, code):
        print(json.dumps(textwrap.dedent(code)), file=self.process.stdin, flush=True)

    def read(self):
        line = self.process.stdout.readline()
        assert line, self.stderr()
        return json.loads(line)

    def __call__(self, code):
        self.send(code)
        return self.read()

    def set(self, *words):
        result = self.guard.cli("set", self.pid, *words)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def stderr(self):
        return self.errors.read_text(errors="replace")

    def report(self):
        return self.guard.report()["processes"][0]

    def end(self):
        if self.process.poll() is None:
            os.killpg(self.pid, signal.SIGKILL)
        self.process.communicate()


@pytest.fixture(name="start")
def start_fixture(guard):
    hosts = []

    def start(*arguments, **variables):
        hosts.append(Host(guard, len(hosts), *arguments, **variables))
        return hosts[-1]

    yield start
    for host in hosts:
        if not host.process.stdin.closed:
            host.end()
