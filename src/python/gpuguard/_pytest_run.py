"""What pytest --gpuguard does: it waits for the GPU after each phase of a test, so that what is
found then is that test's doing."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Generator
from typing import Any

import pytest

from . import Finding, _calls, _enable, _gpus, findings, label, log_path, on_finding

# A test may provoke the other kinds on purpose, such as "oom", and is told of them by an error.
_CHECKS = {"bad-argument", "overrun", "race"}
_FAILING = {"fault", *_CHECKS}


def start(config: pytest.Config) -> None:
    if problem := _enable():
        raise pytest.UsageError(f"--gpuguard: {problem}")
    if _calls() is not None:
        config.pluginmanager.register(Watcher(), "gpuguard-watcher")


def _fail(call: pytest.CallInfo[None], text: str) -> None:
    try:
        pytest.fail(text, pytrace=False)
    except pytest.fail.Exception:
        call.excinfo = pytest.ExceptionInfo.from_current()


def _headline(finding: Finding) -> str:
    return f"gpuguard: {finding.details['message']}"


class Watcher:
    def __init__(self) -> None:
        self._arrived: deque[Finding] = deque()
        self._lost_in: str | None = None  # The test whose fault killed a context.
        self._error_words = ""  # Of that fault, as in "illegal memory access".
        self._counts: Counter[str] = Counter()  # Of the checks' findings, by fingerprint.
        on_finding(self._arrived.append)

    def _new_findings(self) -> list[Finding]:
        calls = _calls()
        if calls is not None and log_path() is not None:
            _gpus.wait()
            calls.settle(False, False)
        found = [self._arrived.popleft() for _ in range(len(self._arrived))]
        if self._lost_in is None and (self._counts or any(one.kind in _CHECKS for one in found)):
            return [*self._counted_anew(), *(one for one in found if one.kind not in _CHECKS)]
        return found

    def _counted_anew(self) -> list[Finding]:
        """No callback is told of a repeat."""
        checks = [one for one in findings() if one.kind in _CHECKS]
        before, self._counts = self._counts, Counter()
        for one in checks:
            self._counts[one.details["fingerprint"]] += one.details["count"]
        return [one for one in checks if one.details["fingerprint"] in self._counts - before]

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        with label(item.name):
            yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if failing := [one for one in self._new_findings() if one.kind in _FAILING]:
            earlier = [report.longreprtext] if report.failed else []
            report.outcome = "failed"
            report.longrepr = "\n".join([*map(str, failing), *earlier])

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, None]:
        found = self._new_findings()
        failing = [finding for finding in found if finding.kind in _FAILING]
        if failing and (call.excinfo is None or call.excinfo.errisinstance(pytest.skip.Exception)):
            _fail(call, _headline(failing[0]))
        report = (yield).get_result()
        if failing and not report.failed:
            # An xfail mark, or unittest's skip, has had the last word.
            report.outcome, report.longrepr = "failed", _headline(failing[0])
            vars(report).pop("wasxfail", None)
        if not report.failed:
            return
        if found:
            self._explain(report, found, failing)
            for fault in (finding for finding in found if finding.kind == "fault"):
                self._lost_in = item.nodeid
                self._error_words = fault.details["message"].partition(" (")[0]
        elif self._is_echo(call) and call.when == "teardown":
            report.outcome, report.longrepr = "passed", None
        elif self._is_echo(call):
            report.outcome = "skipped"
            reason = f"gpuguard: the GPU's context was lost to the fault in {self._lost_in}"
            report.longrepr = (str(item.path), (item.location[1] or 0) + 1, reason)

    def _is_echo(self, call: pytest.CallInfo[None]) -> bool:
        """The error that killed a context has the verdict in its text, unless gpuguard is quiet."""
        text = call.excinfo.exconly() if call.excinfo is not None else ""
        return self._lost_in is not None and (" [gpuguard: " in text or self._error_words in text)

    @staticmethod
    def _explain(report: Any, found: list[Finding], failing: list[Finding]) -> None:
        """The JUnit file takes the failure's message from `reprcrash`, and its body from all."""
        text = "".join(map(str, found))
        crash = getattr(report.longrepr, "reprcrash", None)
        if crash is None:
            report.longrepr = f"{text}\n{report.longreprtext}"
            return
        report.longrepr.addsection("gpuguard", text)
        if failing and _headline(failing[0]) not in crash.message:
            crash.message = f"{_headline(failing[0])}\n{crash.message}"
