"""Child processes. Each has a time limit and a process group, which ends with it."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import threading
import time
from pathlib import Path

from outcome import FAILED, NOT_RUN, Stop, expect

# Once this is set, every child's time is up.
interrupted = threading.Event()


def time_is_up(deadline: float) -> bool:
    return interrupted.is_set() or time.monotonic() >= deadline


class Child:
    """Runs in `folder`, and leaves its command and its output there.

    With `talks`, it answers each line of its input with one line, through `ask`.
    """

    def __init__(
        self, command: list, folder: Path, variables: dict, deadline: float, talks: bool = False
    ):
        if time_is_up(deadline):
            raise Stop(NOT_RUN, "interrupted" if interrupted.is_set() else "no time was left")
        self.folder, self.deadline, self.start = folder, deadline, time.monotonic()
        words = [str(word) for word in command]
        folder.mkdir(parents=True)
        (folder / "command").write_text("\n".join(words) + "\n")
        with open(folder / "stdout", "wb") as stdout, open(folder / "stderr", "wb") as stderr:
            try:
                self.process = subprocess.Popen(
                    words,
                    bufsize=0,
                    cwd=folder,
                    env={name: str(value) for name, value in variables.items()},
                    stdin=subprocess.PIPE if talks else subprocess.DEVNULL,
                    stdout=subprocess.PIPE if talks else stdout,
                    stderr=stderr,
                    start_new_session=True,
                )
            except OSError as error:
                raise Stop(NOT_RUN, f"cannot run {words[0]}: {error.strerror}") from None

    @property
    def status(self) -> int | None:
        return self.process.returncode

    @property
    def stdout(self) -> str:
        return (self.folder / "stdout").read_text(errors="replace")

    @property
    def stderr(self) -> str:
        return (self.folder / "stderr").read_text(errors="replace")

    @property
    def last_words(self) -> str:
        return (self.stderr.strip() or self.stdout.strip()).rpartition("\n")[2][:300]

    def expect_status(self, status: int) -> Child:
        ending = f"{self.folder.name} ended with status {self.status}, not {status}"
        expect(self.status == status, f"{ending}: {self.last_words}")
        return self

    def ask(self, question: str) -> str:
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(f"{question}\n".encode())
        answer = b""
        while not answer.endswith(b"\n"):
            self._keep_time()
            if select.select([self.process.stdout], [], [], 0.1)[0]:
                more = self.process.stdout.read(4096)
                expect(more, f"{self.folder.name} gave no answer: {self.last_words}")
                answer += more
        return answer.decode()

    def wait(self) -> Child:
        if self.process.stdin:
            self.process.stdin.close()
        # It is not reaped yet, so that its group's number cannot pass to a stranger.
        while not os.waitid(os.P_PID, self.process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            self._keep_time()
            time.sleep(0.02)
        self.end()
        return self

    def end(self) -> None:
        if self.status is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            # One that is stuck in the driver must not hold up the rest.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(1)

    def _keep_time(self) -> None:
        if not time_is_up(self.deadline):
            return
        self.end()
        if interrupted.is_set():
            raise Stop(NOT_RUN, "interrupted")
        seconds = time.monotonic() - self.start
        raise Stop(FAILED, f"{self.folder.name} had not ended after {seconds:.0f} s; it was killed")
