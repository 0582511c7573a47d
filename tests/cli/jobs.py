"""Starts the ranks of a job, as rank.py plays them, and waits for what they do."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

RANK = [sys.executable, "-S", Path(__file__).with_name("rank.py")]
LOG_SIZE = 256 << 10


def eventually(condition):
    deadline = time.monotonic() + 240
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def need_namespaces():
    if subprocess.run(["unshare", "-Urupf", "true"], check=False).returncode != 0:
        pytest.skip("this machine allows no user namespaces")


def on_network(guard):
    """Variables with which the log folder seems to be on NFS."""
    preloads = f"{guard.preload}:{guard.scenario('logs_are_on_nfs.so')}"
    return {"LD_PRELOAD": preloads, "TMPDIR": guard.folder}


def disk_use(path):
    return path.stat().st_blocks * 512


def groups(run):
    return [(group["role"], group["ranks"]) for group in run["groups"]]


def from_another_boot(log):
    boot = Path("/proc/sys/kernel/random/boot_id").read_bytes().strip()
    content = log.read_bytes()
    assert boot in content
    log.write_bytes(content.replace(boot, b"0" * len(boot)))


class Job:
    """Ends whatever it has started."""

    def __init__(self, guard):
        self.guard = guard
        self.processes = []

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stop()

    def spawn(self, *command, **variables):
        chosen = {"LD_PRELOAD": self.guard.preload, "GPUGUARD_LOG_SIZE": LOG_SIZE, **variables}
        process = subprocess.Popen(
            self.guard.simulated(*command),
            env=self.guard.environment(**chosen),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.processes.append(process)
        return process

    def start(self, part, rank=None, size=None, host=None, **variables):
        if rank is not None:
            variables = {"RANK": rank, "WORLD_SIZE": size, "TORCHELASTIC_RUN_ID": "a", **variables}
        if host is None:
            return self.spawn(*RANK, part, **variables)
        need_namespaces()
        return self.spawn("unshare", "-Uru", *RANK, part, FAKE_HOST=host, **variables)

    def play(self, *arguments, **variables):
        """Runs one process to its end, and returns its log if that is in the log folder."""
        process = self.start(*arguments, **variables)
        process.wait(240)
        return self.log_of(process)

    def log_of(self, process):
        return next(self.guard.logs.glob(f"*-{process.pid}-*.gpuguard"), None)

    def await_waits(self, count):
        """Until that many processes are in a wait behind a kernel that never ends."""

        def waiting():
            newest = {}
            for line in self.guard.cli(
                "events", "--json", "--last=2", self.guard.logs
            ).stdout.splitlines():
                event = json.loads(line)
                newest.setdefault(event["pid"], []).append(event)
            return count == sum(
                "Kernel" in (calls[0].get("kernel") or "") and calls[-1]["kind"] == "sync"
                for calls in newest.values()
            )

        eventually(waiting)

    def stop(self):
        for process in self.processes:
            process.terminate()
        for process in self.processes:
            process.communicate(timeout=240)
        self.processes = []
