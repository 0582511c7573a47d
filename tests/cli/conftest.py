"""What the tests of the command share. They run it, and the preload, as a user would."""

import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BUILD_DIR", ROOT / "build"))


class Guard:
    """Runs programs on the simulated GPU, with a log folder of their own."""

    root = ROOT
    build = BUILD
    downloads = Path(os.environ.get("DOWNLOADS_DIR", ROOT / "build"))
    preload = os.environ.get("TEST_PRELOAD", str(BUILD / "libgpuguard.so"))
    command = os.environ.get("TEST_CLI", str(BUILD / "gpuguard"))
    # Has PyTorch and the other real clients. Tests that use it are marked `downloads`.
    python = Path(os.environ.get("TEST_PYTHON", downloads / "clients/bin/python"))

    def __init__(self, folder):
        self.folder = folder
        self.logs = folder / "logs"

    def scenario(self, name):
        return self.build / "tests/preload/scenarios" / name

    def simulated(self, *command, flags=()):
        return [str(word) for word in (ROOT / "scripts/simulate", *flags, "--", *command)]

    def environment(self, **variables):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("GPUGUARD")}
        chosen = {"GPUGUARD_DIR": self.logs, **variables}
        return inherited | {name: str(value) for name, value in chosen.items()}

    def execute(self, command, timeout=120, **variables):
        """Any command, without the preload."""
        return subprocess.run(
            [str(word) for word in command],
            env=self.environment(**variables),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            check=False,
        )

    def run(self, *command, flags=(), **variables):
        """Under the preload. `flags` are for scripts/simulate."""
        variables.setdefault("LD_PRELOAD", self.preload)
        return self.execute(self.simulated(*command, flags=flags), **variables)

    def cli(self, *arguments, **variables):
        return self.execute([self.command, *arguments], **variables)

    def report(self, *paths):
        return json.loads(self.cli("report", "--json", *paths).stdout)

    def events(self, *arguments):
        lines = self.cli("events", "--json", *arguments).stdout.splitlines()
        return [json.loads(line) for line in lines]

    def log_files(self):
        return sorted(self.logs.glob("*.gpuguard"))


@pytest.fixture
def guard(tmp_path):
    return Guard(tmp_path)


def pytest_configure(config):
    config.addinivalue_line("markers", "downloads: needs what scripts/test --all fetches")
    config.addinivalue_line("markers", "pytorch: scripts/test --torch runs it on other releases")
    config.addinivalue_line("markers", "slow: is left to scripts/test --slow")
